"""Turning raw ids into the `Query` that a predictor takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from graphrec.data.interactions import Interactions
from graphrec.data.query import Query
from graphrec.data.ragged import Ragged, ranges, running_total
from graphrec.data.sampling.examples import Examples
from graphrec.data.sessions import Sessions, joined_sessions
from graphrec.data.vocabulary import UNKNOWN, as_cells, as_list, as_text, listed
from graphrec.errors import GraphrecError, unknown
from graphrec.serving.requests import LISTS, Request, UnknownIds

Context = Mapping[str, Any] | None

_PAIRS_PER_ROW = 64


@dataclass(frozen=True, eq=False)
class EncodedRequests:
    """B requests with their raw ids encoded as indices.

    Attributes:
        query: the B users and histories, without context features.
        allowed: B lists of the known items in each request's `allow`.
        blocked: B lists of the known items in each request's `block`.
        unknown: for each request, the ids that the model lacks, by the field that they were in.
    """

    query: Query
    allowed: Ragged
    blocked: Ragged
    unknown: list[UnknownIds]


class QueryBuilder:
    """Looks up users' histories and features in a model's log. `now` is the time of asking."""

    def __init__(self, log: Interactions, now: float | None) -> None:
        self.log, self.now, self.items, self.features = log, now, log.items, log.context_features
        self.users = Sessions(log.users.ids) if log.origin.session_gap else log.users

    @property
    def context_columns(self) -> list[str]:
        """The names of the user and request features that the model takes."""
        return [each.name for each in self.features.fields.each] if self.features else []

    def for_users(self, users: np.ndarray) -> Query:
        """Build a query from the whole history of each of [B] user indices.

        The index `UNKNOWN` gets an empty history.
        """
        known = users != UNKNOWN
        query = self._all_users.rows(users, self.log.sequences.lengths[users] * known)
        disliked = self._disliked
        if disliked is not None:
            disliked = disliked.spans(disliked.offsets[users], disliked.lengths[users] * known)
        now = None if self.now is None else np.full(len(users), self.now)
        return replace(query, users=users, now=now, disliked=disliked)

    def for_histories(self, histories: Ragged) -> Query:
        """Build a query of anonymous requests, one for each list of item indices."""
        return self.for_users(np.full(len(histories), UNKNOWN)).followed_by(histories)

    def with_context(
        self, query: Query, users: Iterable[Any] | None = None, given: Context = None
    ) -> Query:
        """Return the query with its context features filled in.

        They are those of the query's own users, or of the raw ids in `users`. `given` overrides
        them by feature name, with one value for all rows or one for each.
        """
        given = {} if given is None else given
        if not (len(given) or self.features):
            return query
        ids = self.users.decode(query.users) if users is None else listed(users)
        known, columns = self.context_columns, {}
        for name, values in given.items():
            name = f"users.{name}" if f"users.{name}" in known else name
            if name not in known:
                raise unknown("feature", name, known or ["none: the model has no context"])
            columns[name] = cells = as_cells(values, len(ids))
            if len(cells) != len(ids):
                raise GraphrecError(f"got {len(cells)} values of {name!r} for {len(ids)} rows")
        assert self.features is not None
        context = self.features.encode(ids, np.arange(len(ids)), pa.table(columns))
        return replace(query, context=context)

    def for_requests(self, requests: Sequence[Request]) -> EncodedRequests:
        """Encode the requests' users and item lists. `with_context` adds their context later."""
        unknown_ids: list[UnknownIds] = [{} for _ in requests]
        users = self.users.find(["" if each.user is None else each.user for each in requests])
        for row in np.flatnonzero(users == UNKNOWN).tolist():
            if requests[row].user is not None:
                unknown_ids[row]["user"] = [as_text(requests[row].user)]
        lists = [getattr(each, name) or () for name in LISTS for each in requests]
        ids = [id for each in lists for id in each]
        indices = self.items.find(ids) if ids else np.empty(0, np.int32)
        item_lists = Ragged.from_lengths(indices, np.fromiter(map(len, lists), np.int64))
        missing = np.flatnonzero(indices == UNKNOWN)
        for position, owner in zip(missing, item_lists.owners()[missing], strict=True):
            field, row = divmod(owner, len(requests))
            unknown_ids[row].setdefault(LISTS[field], []).append(as_text(ids[position]))
        item_lists, query = item_lists.where(indices != UNKNOWN), self.for_users(users)
        history, recent, allow, block = np.arange(len(lists)).reshape(len(LISTS), -1)
        if ids:
            added = item_lists.rows(np.column_stack([history, recent]).ravel())
            query = query.followed_by(Ragged(added.values, added.offsets[::2]))
        return EncodedRequests(query, item_lists.rows(allow), item_lists.rows(block), unknown_ids)

    def for_pairs(
        self, users: Any, items: Any, histories: Any, context: Context
    ) -> tuple[Examples, Any]:
        """Encode N (user, item) pairs of raw ids as examples to score.

        Returns the examples, and a numpy index that picks the [N] scores out of their score matrix
        in the pairs' order. Without `histories` or context, a user's pairs share rows, so that the
        history is not processed again for each.
        """
        label = "users, scored with no history" if histories is None else None
        rows = self.users.find(users, label)
        candidates = self.items.find(items, "items, scored as items without events")
        if len(rows) != len(candidates):
            raise GraphrecError(f"got {len(rows)} users and {len(candidates)} items to pair up")
        if histories is not None:
            query = replace(self.for_histories(self._to_indices(histories, len(rows))), users=rows)
            query = self.with_context(query, users, context)
            return Examples.after(query, candidates[:, None]), np.s_[:, 0]
        distinct, groups = np.unique(rows, return_inverse=True)
        query = self.for_users(distinct)
        if (tokens := self.with_context(query, users, context).context) is not None:
            examples = Examples.after(query, candidates[:, None], groups)
            return replace(examples, context=tokens), np.s_[:, 0]
        groups, cells = _pack_in_grid(groups)
        grid = np.full((len(groups), cells[1].max(initial=0) + 1), UNKNOWN)
        grid[cells] = candidates
        return Examples.after(query, grid, groups), cells

    def _to_indices(self, histories: Any, count: int) -> Ragged:
        """Encode `count` histories of raw ids as item indices, dropping the unknown items."""
        is_arrow = isinstance(histories, pa.Array | pa.ChunkedArray)
        if not (is_arrow and pa.types.is_nested(histories.type)):
            cells = histories.to_pylist() if is_arrow else histories
            texts = [as_list(listed(each) if isinstance(each, str) else each) for each in cells]
            histories = pa.array(texts, pa.list_(pa.string()))
        if len(lists := self.items.encode_lists(histories)) != count:
            raise GraphrecError(f"got {len(lists)} histories for {count} pairs")
        return lists.where(lists.values != UNKNOWN)

    @cached_property
    def _all_users(self) -> Query:
        return Query.of_events(self.log.positives)

    @cached_property
    def _disliked(self) -> Ragged | None:
        """The items that each user has disliked. A session gets all of its user's."""
        if (are_disliked := self.log.are_disliked()) is None:
            return None
        rows = self.log.rows
        of_users = joined_sessions(rows, self.log.origin.session_gap).sequences
        owners = np.searchsorted(of_users.offsets, rows.sequences.offsets[:-1], side="right") - 1
        return of_users.where(are_disliked).rows(owners)


def _pack_in_grid(groups: np.ndarray) -> tuple[np.ndarray, Any]:
    """Pack N pairs into a grid in which all the pairs of a row share a history.

    `groups` is the [N] history index of each pair, and a long group takes several rows. Returns
    each row's group, and the [N] rows and [N] columns of the pairs.
    """
    counts = np.bincount(groups)
    width = min(len(groups) // max(len(counts), 1), _PAIRS_PER_ROW) or 1
    positions = np.empty(len(groups), np.int64)
    positions[np.argsort(groups, kind="stable")] = ranges(0 * counts, counts)
    first_rows = running_total(-(counts // -width))
    rows, owners = first_rows[groups] + positions // width, np.empty(first_rows[-1], groups.dtype)
    owners[rows] = groups
    return owners, (rows, positions % width)
