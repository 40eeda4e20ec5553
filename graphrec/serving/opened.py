"""A trained model at work, which knows users and items by their indices."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from graphrec.data.interactions import is_common
from graphrec.data.ragged import Ragged
from graphrec.data.sampling.examples import Histories
from graphrec.data.sessions import Sessions, joined_sessions
from graphrec.data.vocabulary import UNKNOWN, as_cells
from graphrec.errors import GraphrecError, unknown
from graphrec.graph.csr import CsrMatrix
from graphrec.models.retrievers.popular import Popular
from graphrec.persistence.artifact import Artifact
from graphrec.recall.filters import ItemFilter
from graphrec.serving.similarity import Similarity

if TYPE_CHECKING:
    from graphrec.data.features.fields import Tokens

Context = Mapping[str, Any] | None

_REUSED_BYTES = 30 << 20


class Opened:
    def __init__(self, trained: Artifact, device: str = "auto") -> None:
        self.trained, self.device = trained, device
        self.config, self.summary, self.graph = trained.config, trained.summary, trained.graph
        self.users, self.items = trained.log.users, trained.log.items
        self.users = Sessions(self.users.ids) if self.config.read.session_gap else self.users
        self.log, self.profiles = replace(trained.log, users=self.users), trained.log.profiles
        self.retriever = self.config.model_recipe().open(trained.arrays, device)
        # glibc hands every block back to the system that is larger than any freed so far. A batch's
        # tensors would then be paged in anew for each request, which takes longer than their use.
        np.empty(_REUSED_BYTES, np.uint8)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.trained, self.device)

    @property
    def recommends_seen(self) -> bool:
        """Whether results include a user's own items by default, as they do if users repeat."""
        return is_common(self.summary.repeat_rate)

    @property
    def context_columns(self) -> list[str]:
        """The features that `context` may give."""
        return [each.name for each in self.profiles.fields.each] if self.profiles else []

    @cached_property
    def edges(self) -> CsrMatrix:
        return self.retriever.edges or CsrMatrix(self.graph.neighbours, self.graph.weights)

    @cached_property
    def similarity(self) -> Similarity:
        return Similarity(self.retriever, self.edges, self.config.index)

    def histories_of(self, users: np.ndarray) -> Histories:
        lists = self.log.sequences.rows(users)
        return Histories(lists.values, lists.offsets, self.tokens(self.users.decode(users), None))

    def tokens(self, users: pa.Array, given: Context) -> "Tokens | None":
        """The features of users by their ids, where the `given` ones replace their latest."""
        known, columns = self.context_columns, {}
        for name, values in () if given is None else given.items():
            name = f"users.{name}" if f"users.{name}" in known else name
            if name not in known:
                raise unknown("feature", name, known or ["none: the model has no context"])
            columns[name] = cells = as_cells(values, len(users))
            if len(cells) != len(users):
                raise GraphrecError(f"got {len(cells)} values of {name!r} for {len(users)} rows")
        rows = np.arange(len(users))
        return self.profiles and self.profiles.encode(users, rows, pa.table(columns))

    def best(
        self,
        histories: Ragged,
        k: int,
        include_seen: bool | None,
        allowed: np.ndarray | None,
        users: np.ndarray,
        blocked: Ragged | None = None,
    ) -> CsrMatrix:
        """Each history's best items, with the scores to show. A user may be `UNKNOWN`."""
        seen_too = self.recommends_seen if include_seen is None else include_seen
        eligible, k = ItemFilter.after(histories, seen_too, allowed), min(k, len(self.items))
        eligible = eligible.without(blocked)
        if self._disliked is not None and not include_seen:
            lengths = self._disliked.lengths[users] * (users != UNKNOWN)
            eligible = eligible.without(
                self._disliked.spans(self._disliked.offsets[users], lengths)
            )
        if histories.lengths.all():  # which spares counting the whole log
            found = self.retriever.scores(histories).best(k, eligible)
        else:
            found = self._popular.standing_in(self.retriever, histories, k, eligible)
        are_counts = np.repeat(histories.lengths == 0, found.items.lengths)
        return CsrMatrix(found.items, np.where(are_counts, found.scores, self.shown(found.scores)))

    def shown(self, scores: np.ndarray) -> np.ndarray:
        """In double precision, so that confident scores stay distinct."""
        scores = scores.astype(np.float64)
        return np.exp(-np.logaddexp(0, -scores)) if self.retriever.gives_logits else scores

    def titles(self, items: np.ndarray) -> list[str | None]:
        titles = self.trained.titles
        return [None] * len(items) if titles is None else titles.take(items).to_pylist()

    @cached_property
    def _popular(self) -> Popular:
        return Popular(self.trained.popularity)

    @cached_property
    def _disliked(self) -> Ragged | None:
        """For each user; or for each session, all that its user has disliked."""
        if not self.log.has_real_negatives:
            return None
        rows = self.log.rows
        of_users = joined_sessions(rows, self.config.read.session_gap).sequences
        owners = np.searchsorted(of_users.offsets, rows.sequences.offsets[:-1], side="right") - 1
        return of_users.where(rows.are_disliked()).rows(owners)
