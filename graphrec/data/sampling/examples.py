"""Events to predict, each with the history before it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from graphrec.data.impressions import Impressions
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged
from graphrec.data.sampling.negatives import draw_from_histories, draw_negatives
from graphrec.data.vocabulary import UNKNOWN
from graphrec.limits import MAX_HISTORY

if TYPE_CHECKING:
    from graphrec.data.features.context import ContextFeatures
    from graphrec.data.features.fields import Tokens


@dataclass(frozen=True, eq=False)
class Histories(Ragged):
    """With the features of each one's user and occasion."""

    context: "Tokens | None" = None

    @staticmethod
    def context_of(histories: Ragged) -> "Tokens | None":
        return histories.context if isinstance(histories, Histories) else None


@dataclass(frozen=True, eq=False)
class Examples:
    """Example i follows the first `depths[i]` items of sequence `users[i]`, or of `sources[i]`.

    `candidates[i]` are the items to score after that history. Histories are views of the shared
    sequences, so an example costs a few bytes however long its history is.
    """

    sequences: Ragged
    users: np.ndarray
    depths: np.ndarray
    candidates: np.ndarray
    context: "Tokens | None" = None
    clicked: np.ndarray | None = None  # where negatives are real
    weights: np.ndarray | None = None
    sources: np.ndarray | None = None
    dislikes: "Examples | None" = None  # the same rows, whose histories are what was disliked

    @classmethod
    def of_events(cls, sequences: Ragged) -> "Examples":
        """One for each event, with its item as the candidate. Histories skip unknown items."""
        known = sequences.values != UNKNOWN
        known_only, users = sequences.where(known), sequences.owners()
        depths = np.cumsum(known) - known - known_only.offsets[users]
        return cls(known_only, users, depths.astype(np.int32), sequences.values[:, None])

    @classmethod
    def of_rows(
        cls,
        rows: Interactions,
        profiles: "ContextFeatures | None",
        wanted: np.ndarray | None = None,
    ) -> "Examples":
        """One for each row, or for those at the `wanted` places."""
        if isinstance(rows, Impressions):
            (pasts, sources, depths), shown = rows.pasts(), rows.sequences
            examples = cls(pasts, shown.owners(), depths, shown.values[:, None], sources=sources)
        else:
            examples = cls.of_events(rows.sequences)
        labels, weights, columns = rows.fields.get("label"), rows.fields.get("weight"), rows.columns
        examples = replace(examples, clicked=labels, weights=weights)
        if isinstance(rows, Impressions) and (disliked := rows.are_disliked()).any():
            lists, depths = rows.earlier(disliked)
            examples = replace(
                examples, dislikes=cls(lists, examples.users, depths, depths[:, None])
            )
        if wanted is not None:
            examples, columns = examples[wanted], columns and columns.take(wanted)
        context = profiles and profiles.encode(rows.users.ids, examples.users, columns)
        return replace(examples, context=context)

    @classmethod
    def for_training(cls, log: Interactions, wanted: np.ndarray | None = None) -> "Examples":
        """Without the users who have seen every item, if a negative has to be drawn for them."""
        examples = cls.of_rows(log.rows, log.profiles, wanted)
        if log.has_real_negatives or (log.repeats_are_common and log.trained_items > 1):
            return examples
        return examples[(log.item_sets.lengths < log.trained_items)[examples.users]]

    @classmethod
    def after(cls, histories: Ragged, candidates: np.ndarray) -> "Examples":
        rows, context = np.arange(len(histories)), Histories.context_of(histories)
        return cls(histories, rows, histories.lengths, candidates, context)

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: np.ndarray | slice) -> "Examples":
        columns = {name: each for name, each in vars(self).items() if name != "sequences"}
        return replace(self, **{n: each[rows] for n, each in columns.items() if each is not None})

    def with_negatives(self, log: Interactions, count: int, rng: np.random.Generator) -> "Examples":
        """With `count` random items as further candidates of each.

        Where users repeat, a positive may be any item, so a negative may be any other. Elsewhere
        both are items that the user has not had.
        """
        barred, rows = log.item_sets, self.users
        if log.repeats_are_common:
            barred, rows = Ragged.from_matrix(self.candidates[:, :1]), np.arange(len(self))
        negatives = draw_negatives(barred, rows, log.trained_items, count, rng)
        return replace(self, candidates=np.hstack([self.candidates, negatives]))

    def repeats(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Whether each item is in its history; and if so, a random other item from there."""
        targets, chances = self.candidates[:, 0].astype(np.int64), rng.random(len(self))
        return draw_from_histories(
            self.sequences.values, *self._spans(MAX_HISTORY), targets, chances
        )

    def labels(self) -> np.ndarray:
        """Each row's own label for its first candidate, and 0 for sampled negatives."""
        labels = np.zeros(self.candidates.shape, np.float32)
        labels[:, 0] = 1 if self.clicked is None else self.clicked
        return labels

    def histories(self, limit: int) -> Histories:
        """The latest `limit` items before each example, oldest first."""
        found = self.sequences.spans(*self._spans(limit))
        return Histories(found.values, found.offsets, self.context)

    def disliked(self, limit: int) -> Ragged | None:
        """The latest `limit` items that each example's user had disliked by then."""
        return None if self.dislikes is None else self.dislikes.histories(limit)

    def _spans(self, limit: int) -> tuple[np.ndarray, np.ndarray]:
        lengths = np.minimum(self.depths, limit).astype(np.int64)
        lists = self.users if self.sources is None else self.sources
        return self.sequences.offsets[lists] + self.depths - lengths, lengths
