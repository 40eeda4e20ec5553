"""A trained model that takes raw ids and gives raw ids."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from graphrec.config import ReadSettings
from graphrec.data.examples import Examples, Histories
from graphrec.data.interactions import is_common
from graphrec.data.ragged import Ragged, ranges, running_total
from graphrec.data.sessions import Sessions
from graphrec.data.vocabulary import (
    UNKNOWN,
    Vocabulary,
    as_cells,
    as_list,
    as_text,
    as_texts,
    listed,
    report_unknown,
)
from graphrec.errors import GraphrecError, unknown
from graphrec.jit import in_threads
from graphrec.models.popular import Popular
from graphrec.recall.eligible import Eligible
from graphrec.recall.retriever import HISTORIES_PER_BATCH
from graphrec.recall.scored import Scored
from graphrec.serving import store
from graphrec.serving.explaining import explain
from graphrec.serving.requests import Request, Resolved, check_count
from graphrec.serving.results import Answer, Reason, Recommendation, Unknown
from graphrec.serving.similarity import Similarity
from graphrec.serving.trained import Trained
from graphrec.spread import Spread, in_turn

if TYPE_CHECKING:
    from graphrec.data.fields import Tokens

Ids = Iterable[Any]
Context = Mapping[str, Any] | None

_ROWS_PER_TABLE = 1 << 16
_PAIRS_PER_ROW = 64
_USUAL_LENGTH = 500
_FATES = {
    "user": "users, given popular items",
    "history": "items, skipped",
    "recent": "items, skipped",
    "allow": "items in the allow list",
    "block": "items in the block list",
}


class Recommender:
    """Made by `graphrec.train` or `graphrec.load`. Unknown ids are reported through `logging`."""

    def __init__(self, trained: Trained, device: str = "auto") -> None:
        self.trained, self.device = trained, device
        self.config, self.summary, self.graph = trained.config, trained.summary, trained.graph
        self.users, self.items = trained.log.users, trained.log.items
        self.users = Sessions(self.users.ids) if self.config.read.session_gap else self.users
        self._log = replace(trained.log, users=self.users)
        self.profiles = trained.log.profiles
        self.retriever = self.config.model_recipe().open(trained.arrays, device)

    def __reduce__(self) -> tuple[Any, ...]:
        return Recommender, (self.trained, self.device)

    def __repr__(self) -> str:
        return f"Recommender({self.config.title}, trained on {self.trained.log})"

    @property
    def recommends_seen(self) -> bool:
        """Whether results include a user's own items by default, as they do if users repeat."""
        return is_common(self.summary.repeat_rate)

    @property
    def context_columns(self) -> list[str]:
        """The features that `context` may give."""
        return [each.name for each in self.profiles.fields.each] if self.profiles else []

    def score(
        self, users: Ids, items: Ids, *, histories: Any = None, context: Context = None
    ) -> np.ndarray:
        """A score for each user and item in turn, after all the user's events or a given history.

        `context` maps features to a value for each pair; by default they are the user's latest.
        An unknown user has an empty history, and an unknown item no vector, edges or events.
        """
        users = listed(users)
        fate = "users, scored with no history" if histories is None else None
        rows = _encode(self.users, users, fate)
        candidates = _encode(self.items, items, "items, scored as items without events")
        if len(rows) != len(candidates):
            raise GraphrecError(f"got {len(rows)} users and {len(candidates)} items to pair up")
        if histories is not None:
            lists = self._given(histories, len(rows))
            pairs = Examples.after(lists, candidates[:, None])
        elif self.profiles:
            pairs = self._after_users(rows, candidates[:, None])
        else:
            rows, places = _side_by_side(rows)
            grid = np.full((len(rows), places[1].max(initial=0) + 1), UNKNOWN)
            grid[places] = candidates
            self._context(users, context)  # to refuse any
            return self._shown(self.retriever.predict(self._after_users(rows, grid))[places])
        pairs = replace(pairs, context=self._context(users, context))
        return self._shown(self.retriever.predict(pairs)[:, 0])

    def recommend(
        self,
        user: Any = None,
        *,
        history: Ids | None = None,
        recent: Ids | None = None,
        k: int = 10,
        include_seen: bool | None = None,
        allow: Ids | None = None,
        block: Ids | None = None,
        explain: bool = False,
        context: Mapping[str, Any] | None = None,
    ) -> list[Recommendation]:
        """The k best items for a user, or for a bare history given oldest first.

        `recent` items follow the user's own. Results come from `allow` if it is given, and never
        from `block`. `explain` fills in each one's `because`. An unknown user or an empty history
        gets popular items. `context` maps features to their values now.
        """
        history, recent, allow, block = (
            None if ids is None else list(listed(ids)) for ids in (history, recent, allow, block)
        )
        request = Request(user, history, recent, k, include_seen, allow, block, explain, context)
        ((results, strangers),) = self.answer([request])
        for field, ids in strangers.items():
            report_unknown(
                _FATES[field], ids, 1 if field == "user" else len(getattr(request, field))
            )
        return results

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        """`recommend` for many at once. Unknown ids are returned, and not logged."""
        asked, groups = Resolved.of(requests, self._log), defaultdict(list)
        lengths = (asked.histories.lengths + asked.blocked.lengths).tolist()
        for row, each in enumerate(requests):
            shares = self.is_usual(each) and not each.context and lengths[row] <= _USUAL_LENGTH
            groups[each.k, each.include_seen, None if shares else row].append(row)
        results: dict[int, list[Recommendation]] = {}
        for rows in groups.values():
            found = self._results([requests[row] for row in rows], asked, np.array(rows))
            results.update(zip(rows, found, strict=True))
        return [Answer(results[row], unknown) for row, unknown in enumerate(asked.unknown)]

    @staticmethod
    def is_usual(request: Request) -> bool:
        """Whether it is cheap, and can share a batch with others."""
        few = request.k + len(request.block or ()) <= _USUAL_LENGTH
        return few and request.allow is None and not request.explain

    def score_items(self, request: Request, items: Sequence[Any]) -> tuple[np.ndarray, Unknown]:
        """Each item's score for one request, and the unknown ids."""
        asked, candidates = Resolved.of([request], self._log), self.items.find(items)
        (strangers,) = asked.unknown
        if len(places := np.flatnonzero(candidates == UNKNOWN)):
            strangers["items"] = [as_text(items[place]) for place in places.tolist()]
        examples = Examples.after(self._situated(asked.histories, [request]), candidates[None])
        return self._shown(self.retriever.predict(examples)[0]), strangers

    def recommend_all(
        self,
        k: int = 10,
        include_seen: bool | None = None,
        *,
        allow: Ids | None = None,
        block: Ids | None = None,
        spread: Spread = in_turn,
    ) -> Iterator[pa.Table]:
        """Every user's results, as tables of user, item, rank, score and perhaps title."""
        k, allowed = min(check_count(k), len(self.items)), self._allowed(allow, block)
        step, count = max(1, _ROWS_PER_TABLE // max(k, 16)), len(self.users)
        shards = [range(first, min(first + step, count)) for first in range(0, count, step)]
        work = partial(Recommender._table, k=k, include_seen=include_seen, allowed=allowed)
        return (table for _, table in spread(work, self, shards, ordered=True))

    def similar(self, item: Any, k: int = 10) -> list[Recommendation]:
        """The k items nearest to one: by cosine, or in a model without vectors by edge weight."""
        index = self.items.find([item])
        if index[0] == UNKNOWN:
            raise GraphrecError(f"unknown item {str(item)!r}: it has no events in the model's log")
        found = self.similarity.nearest(index, check_count(k))
        return self._named(found, found.scores)

    def use_titles(self, items: Any, **options: Any) -> None:
        """Take titles from a file or table. The options are those of `read`."""
        from graphrec.data.catalogue import read_titles

        titles = read_titles(items, ReadSettings.parse(options), self.items)
        self.trained = self.trained if titles is None else replace(self.trained, titles=titles)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a new folder, or replace the model in one. Any other folder is refused."""
        store.publish(Path(folder), self.trained.write)

    def encode_context(self, users: Ids, context: Context = None) -> dict[str, np.ndarray]:
        """The inputs `tokens` and `weights` of the exported network, if it has them."""
        if (tokens := self._context(as_texts(listed(users)), context)) is None:
            return {}
        rows = Ragged(tokens.indices, tokens.indptr)
        shape, places = (len(rows), rows.lengths.max(initial=1)), (rows.owners(), rows.ranks())
        padded = {"tokens": np.zeros(shape, np.int64), "weights": np.zeros(shape, np.float32)}
        padded["tokens"][places], padded["weights"][places] = tokens.indices, tokens.data
        return padded

    def histories_of(self, users: np.ndarray) -> Histories:
        """For users by their indices."""
        lists = self.trained.log.sequences.rows(users)
        return Histories(lists.values, lists.offsets, self._context(self.users.decode(users), None))

    @cached_property
    def similarity(self) -> Similarity:
        return Similarity(self.retriever, self._edges, self.config.index)

    def _results(
        self, requests: list[Request], asked: Resolved, rows: np.ndarray
    ) -> list[list[Recommendation]]:
        """For requests that are alike in all but their users, histories and blocked items."""
        first, allowed = requests[0], None
        histories = self._situated(asked.histories.rows(rows), requests)
        if first.allow is not None:
            allowed = np.zeros(len(self.items), bool)
            allowed[asked.allowed[rows[0]]] = True
        found = self._best(
            histories, first.k, first.include_seen, allowed, asked.blocked.rows(rows)
        )
        are_counts = np.repeat(histories.lengths == 0, found.items.lengths)
        results = self._named(found, np.where(are_counts, found.scores, self._shown(found.scores)))
        for result, is_count, score in zip(results, are_counts, found.scores.tolist(), strict=True):
            if is_count or self.retriever.is_filler(score):
                result.popular = True
        if first.explain and len(histories.values):
            for result, reasons in zip(results, self._reasons(histories, found), strict=True):
                result.because = reasons
        return [results[start:stop] for start, stop in pairwise(found.items.offsets.tolist())]

    def _situated(self, lists: Ragged, requests: list[Request]) -> Histories:
        given, tokens = requests[0].context, None
        if given or self.profiles:
            users = as_texts("" if each.user is None else each.user for each in requests)
            tokens = self._context(users, {name: [value] for name, value in (given or {}).items()})
        return Histories(lists.values, lists.offsets, tokens)

    def _table(
        self, shard: range, k: int, include_seen: bool | None, allowed: np.ndarray | None
    ) -> pa.Table:
        def best(users: np.ndarray) -> Scored:
            return self._best(self.histories_of(users), k, include_seen, allowed)

        batches = np.split(
            np.array(shard), range(HISTORIES_PER_BATCH, len(shard), HISTORIES_PER_BATCH)
        )
        found = Scored.stacked(*in_threads(best, batches, self.retriever.threads))
        items, titles = found.items, self.trained.titles
        columns = {
            "user": self.users.decode(shard.start + items.owners()),
            "item": self.items.decode(items.values),
            "rank": items.ranks() + 1,
            "score": self._shown(found.scores),
        }
        return pa.table(columns | ({} if titles is None else {"title": titles.take(items.values)}))

    def _best(
        self,
        histories: Ragged,
        k: int,
        include_seen: bool | None,
        allowed: np.ndarray | None,
        blocked: Ragged | None = None,
    ) -> Scored:
        seen_too = self.recommends_seen if include_seen is None else include_seen
        eligible, k = Eligible.after(histories, seen_too, allowed), min(k, len(self.items))
        if blocked is not None and len(blocked.values):
            eligible = Eligible(Ragged.joined(eligible.seen, blocked).as_sets(), allowed)
        return self._popular.standing_in(self.retriever, histories, k, eligible)

    def _after_users(self, rows: np.ndarray, candidates: np.ndarray) -> Examples:
        sequences, known = self.trained.log.sequences, rows != UNKNOWN
        return Examples(sequences, rows * known, sequences.lengths[rows] * known, candidates)

    def _given(self, histories: Any, count: int) -> Ragged:
        is_arrow = isinstance(histories, pa.Array | pa.ChunkedArray)
        if not (is_arrow and pa.types.is_nested(histories.type)):
            cells = histories.to_pylist() if is_arrow else histories
            texts = [as_list(listed(each) if isinstance(each, str) else each) for each in cells]
            histories = pa.array(texts, pa.list_(pa.string()))
        if len(lists := self.items.encode_lists(histories)) != count:
            raise GraphrecError(f"got {len(lists)} histories for {count} pairs")
        return lists.where(lists.values != UNKNOWN)

    def _context(self, users: pa.Array, given: Context) -> "Tokens | None":
        columns = {
            name if f"users.{name}" not in self.context_columns else f"users.{name}": as_cells(
                values, len(users)
            )
            for name, values in (() if given is None else given.items())
        }
        for name, column in columns.items():
            if name not in self.context_columns:
                raise unknown(
                    "feature", name, self.context_columns or ["none: the model has no context"]
                )
            if len(column) != len(users):
                raise GraphrecError(f"got {len(column)} values of {name!r} for {len(users)} rows")
        return self.profiles and self.profiles.encode(
            users, np.arange(len(users)), pa.table(columns)
        )

    def _allowed(self, allow: Ids | None, block: Ids | None) -> np.ndarray | None:
        if allow is None and block is None:
            return None
        allowed = np.full(len(self.items), allow is None)
        for ids, verdict, name in ((allow, True, "allow"), (block, False, "block")):
            if ids is not None:
                allowed[_known(self.items, ids, _FATES[name])] = verdict
        return allowed

    def _shown(self, scores: np.ndarray) -> np.ndarray:
        """In double precision, so that confident scores stay distinct."""
        scores = scores.astype(np.float64)
        return np.exp(-np.logaddexp(0, -scores)) if self.retriever.gives_logits else scores

    def _named(self, found: Scored, scores: np.ndarray) -> list[Recommendation]:
        items = found.items.values
        results = list(map(Recommendation, self.items.decode(items).to_pylist(), scores.tolist()))
        if self.trained.titles is not None:
            for result, title in zip(results, self._titles(items), strict=True):
                result.title = title
        return results

    def _reasons(self, history: Ragged, found: Scored) -> Iterator[tuple[Reason, ...]]:
        for items, shares, edges in explain(
            self.retriever, self._edges, history, found.items.values
        ):
            ids, weights = self.items.decode(items).to_pylist(), [e or None for e in edges.tolist()]
            yield tuple(map(Reason, ids, shares.tolist(), weights, self._titles(items)))

    def _titles(self, items: np.ndarray) -> list[str | None]:
        titles = self.trained.titles
        return [None] * len(items) if titles is None else titles.take(items).to_pylist()

    @cached_property
    def _popular(self) -> Popular:
        return Popular(self.trained.log.item_counts)

    @cached_property
    def _edges(self) -> Scored:
        return self.retriever.edges or Scored(self.graph.neighbours, self.graph.weights)


def load(folder: str | PathLike[str], device: str = "auto") -> Recommender:
    """Open a saved model. A damaged folder or a newer format raises `GraphrecError`."""
    return Recommender(store.open_current(Path(folder), Trained.read), device)


def _side_by_side(users: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Lay pairs in a grid whose rows share the work on a history: their users, and each place."""
    _, groups, counts = np.unique(users, return_inverse=True, return_counts=True)
    width = min(len(users) // max(len(counts), 1), _PAIRS_PER_ROW) or 1
    ranks = np.empty(len(users), np.int64)
    ranks[np.argsort(groups, kind="stable")] = ranges(0 * counts, counts)
    first_rows = running_total(-(counts // -width))
    rows, owners = first_rows[groups] + ranks // width, np.empty(first_rows[-1], users.dtype)
    owners[rows] = users
    return owners, (rows, ranks % width)


def _known(vocabulary: Vocabulary, ids: Ids, fate: str) -> np.ndarray:
    indices = _encode(vocabulary, ids, fate)
    return indices[indices != UNKNOWN]


def _encode(vocabulary: Vocabulary, ids: Ids, fate: str | None) -> np.ndarray:
    indices = vocabulary.find(ids := listed(ids))
    if fate and (strangers := np.flatnonzero(indices == UNKNOWN)).size:
        report_unknown(fate, [str(ids[place]) for place in strangers.tolist()], len(indices))
    return indices
