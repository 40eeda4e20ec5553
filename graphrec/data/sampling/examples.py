"""Events to predict, each with the history before it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from graphrec.data.events import Events
from graphrec.data.interactions import Interactions
from graphrec.data.query import Query
from graphrec.data.ragged import Ragged, running_total
from graphrec.data.sampling.negatives import draw_from_histories, draw_negatives
from graphrec.data.vocabulary import UNKNOWN
from graphrec.limits import MAX_HISTORY

if TYPE_CHECKING:
    from graphrec.data.features.fields import Tokens


@dataclass(frozen=True, eq=False)
class Examples:
    """N rows of candidate items, each to be scored after a history.

    The history of example i is the first `depths[i]` events of request `sources[i]` in `pasts`.
    Examples share those lists, so each costs a few bytes however long its history is.

    Attributes:
        candidates: [N, C] items. In training and evaluation the first is the event's own.
        users: [N] user indices.
        now: [N] times of the events.
        context: [N, tokens] features of the user and of the request.
        clicked: [N] labels of the first candidates, if the log has its own negatives.
        weights: [N] weights of the events.
        dislikes: the same rows, whose histories are what their users had disliked by then.
    """

    pasts: Query
    sources: np.ndarray
    depths: np.ndarray
    candidates: np.ndarray
    users: np.ndarray
    now: np.ndarray | None = None
    context: "Tokens | None" = None
    clicked: np.ndarray | None = None
    weights: np.ndarray | None = None
    dislikes: "Examples | None" = None

    @classmethod
    def of_rows(cls, log: Interactions, wanted: np.ndarray | None = None) -> "Examples":
        """Make an example of each row, or each `wanted` row. Histories skip unknown items."""
        rows = log.rows
        examples = cls._after_earlier(rows, rows.label)
        examples = replace(examples, clicked=rows.label, weights=rows.weight)
        if rows.histories is not None and rows.history is not None:
            zeros = np.zeros(len(rows.histories), int)
            empty = Query.of_events(rows).rows(zeros, lengths=zeros)
            if rows.time is not None:  # a history's events take the time of the first row using it
                first_use = np.full(len(empty), rows.time.max(initial=0))
                np.minimum.at(first_use, rows.history, rows.time)
                empty = replace(empty, now=first_use)
            pasts, depths = empty.followed_by(rows.histories), rows.histories.lengths[rows.history]
            examples = replace(examples, pasts=pasts, sources=rows.history, depths=depths)
        if (disliked := log.are_disliked()) is not None:
            examples = replace(examples, dislikes=cls._after_earlier(rows, disliked))
        columns, features = rows.columns, log.context_features
        if wanted is not None:
            examples, columns = examples[wanted], columns and columns.take(wanted)
        context = features and features.encode(rows.users.ids, examples.users, columns)
        return replace(examples, context=context)

    @classmethod
    def for_training(cls, log: Interactions, wanted: np.ndarray | None = None) -> "Examples":
        """Like `of_rows`, but without the users for whom no negative could be drawn.

        Those are users who have had every item, in a log whose negatives must be unseen items.
        """
        examples = cls.of_rows(log, wanted)
        if log.has_real_negatives or (log.repeats_are_common and log.trained_items > 1):
            return examples
        return examples[(log.item_sets.lengths < log.trained_items)[examples.users]]

    @classmethod
    def after(
        cls, query: Query, candidates: np.ndarray, rows: np.ndarray | None = None
    ) -> "Examples":
        """Pair [N, C] candidates with the whole history of each request, or of the N `rows`."""
        lengths, requests = query.histories.lengths, np.arange(len(query))
        every = cls(query, requests, lengths, requests, query.users, query.now, query.context)
        return replace(every if rows is None else every[rows], candidates=candidates)

    @classmethod
    def _after_earlier(cls, rows: Events, counted: np.ndarray | None) -> "Examples":
        """Make an example of each row, whose history is its user's earlier `counted` rows."""
        known, users = rows.sequences.values != UNKNOWN, rows.sequences.owners()
        counted, pasts = known if counted is None else known & counted, Query.of_events(rows)
        pasts = pasts if counted.all() else pasts.where(counted)
        depths = running_total(counted)[rows.history_ends()] - pasts.histories.offsets[users]
        candidates = rows.sequences.values[:, None]
        return cls(pasts, users, depths.astype(np.int32), candidates, users, rows.time)

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: np.ndarray | slice) -> "Examples":
        columns = {name: each for name, each in vars(self).items() if name != "pasts"}
        return replace(self, **{n: each[rows] for n, each in columns.items() if each is not None})

    def query(self, limit: int) -> Query:
        """Each example as a request, with the latest `limit` events before it."""
        lengths = np.minimum(self.depths, limit)
        found = self.pasts.rows(self.sources, lengths, self.depths - lengths)
        disliked = None if self.dislikes is None else self.dislikes.histories(limit)
        return replace(
            found, users=self.users, now=self.now, context=self.context, disliked=disliked
        )

    def histories(self, limit: int) -> Ragged:
        """The latest `limit` items before each example, oldest first."""
        return self.pasts.histories.spans(*self._spans(limit))

    def with_negatives(self, log: Interactions, count: int, rng: np.random.Generator) -> "Examples":
        """Append `count` sampled negatives to each example's candidates.

        Where repeats are common, a positive may be any item, so a negative may be any other item.
        Otherwise positives are new to the user, so negatives are items that the user has not had.
        """
        excluded, rows = log.item_sets, self.users
        if log.repeats_are_common:
            excluded, rows = Ragged.from_matrix(self.candidates[:, :1]), np.arange(len(self))
        negatives = draw_negatives(excluded, rows, log.trained_items, count, rng)
        return replace(self, candidates=np.hstack([self.candidates, negatives]))

    def repeats(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return [N] whether each target is in its own history, and [N] negatives for those.

        A negative is a random other item from that history, or `UNKNOWN` if there is none or the
        target is not a repeat.
        """
        targets, chances = self.candidates[:, 0].astype(np.int64), rng.random(len(self))
        items = self.pasts.histories.values
        return draw_from_histories(items, *self._spans(MAX_HISTORY), targets, chances)

    def labels(self) -> np.ndarray:
        """[N, C]: each row's own label for its first candidate, and 0 for sampled negatives."""
        labels = np.zeros(self.candidates.shape, np.float32)
        labels[:, 0] = 1 if self.clicked is None else self.clicked
        return labels

    def _spans(self, limit: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the [N] starts and lengths in `pasts` of each history's latest `limit` events."""
        lengths = np.minimum(self.depths, limit).astype(np.int64)
        return self.pasts.histories.offsets[self.sources] + self.depths - lengths, lengths
