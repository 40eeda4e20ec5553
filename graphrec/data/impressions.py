"""Rows that need not be positives, and that may bring their own histories."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from graphrec.data.interactions import FRESH, Interactions
from graphrec.data.ragged import Ragged, running_total
from graphrec.data.vocabulary import UNKNOWN, Vocabulary, picked


@dataclass(frozen=True, eq=False, repr=False)
class Impressions(Interactions):
    """`sequences` holds what each user was shown.

    The field "label" marks the positives, unless all are. The field "history" is each row's list
    in `histories`, if they were pre-joined.
    """

    histories: Ragged | None = None

    @property
    def labels(self) -> np.ndarray:
        return self.fields.get("label", np.ones(len(self), bool))

    def moments(self) -> np.ndarray:
        """For each row, the first row of its user that it cannot be said to follow."""
        rows, clock = np.arange(len(self)), self.fields.get("time", self.fields.get("history"))
        if clock is None:
            return rows
        is_first = (self.sequences.positions() == 0) | (clock != np.roll(clock, 1))
        return np.maximum.accumulate(rows * is_first)

    def positives(self) -> Interactions:
        """The log that graphs and retrievers learn from. It keeps these rows."""
        rows, owners = np.flatnonzero(self.labels), self.sequences.owners()
        items, owners = self.sequences.values[rows], owners[rows]
        if self.histories is not None:
            rows, items, owners = self._around_latest_histories(rows, items, owners)
        fields = {
            name: self.fields[name][rows] for name in self.fields.keys() - {"label", "history"}
        }
        if "time" in fields:  # of a pre-joined event we know only that it was no later
            known = np.where(rows == UNKNOWN, len(rows), np.arange(len(rows)))
            following = np.append(rows, 0)[np.minimum.accumulate(known[::-1])[::-1]]
            last = self.sequences.offsets[owners + 1] - 1
            is_own = (following >= self.sequences.offsets[owners]) & (following <= last)
            fields["time"] = self.fields["time"][np.where(is_own, following, last)]
        for name, unknown in (("rating", np.nan), ("weight", 1), ("type", UNKNOWN)):
            if name in fields:
                fields[name][rows == UNKNOWN] = unknown
        if FRESH in fields and self.histories is not None:  # a history is new if its user is
            is_known = (
                np.bincount(self.sequences.owners(), ~self.fields[FRESH], len(self.users)) > 0
            )
            fields[FRESH] = np.where(rows == UNKNOWN, ~is_known[owners], fields[FRESH])
        sequences = Ragged.from_lengths(items, np.bincount(owners, minlength=len(self.users)))
        columns = None if self.columns is None else picked(self.columns, rows)
        shared = (dict(sorted(fields.items())), self.origin, columns, self.features)
        return Interactions(self.users, self.items, sequences, *shared, impressions=self)

    def keeping(self, keep: np.ndarray) -> Self:
        kept = super().keeping(keep)
        if self.histories is None:
            return kept
        used, first, places = np.unique(kept.fields["history"], True, True)
        order = np.argsort(first)  # numbered by their own rows, whatever others there were
        fields = kept.fields | {"history": np.argsort(order)[places].astype(np.int32)}
        return replace(kept, fields=fields, histories=self.histories.rows(used[order]))

    def mentions(self) -> np.ndarray:
        if self.histories is None:
            return self.item_counts
        return self.item_counts + np.bincount(self.histories.values, minlength=len(self.items))

    def renumbered(self, items: Vocabulary, indices: np.ndarray) -> Self:
        moved = super().renumbered(items, indices)
        if self.histories is None:
            return moved
        values = indices[self.histories.values]
        histories = Ragged(values, self.histories.offsets).where(values != UNKNOWN)
        return replace(moved, histories=histories)

    def _around_latest_histories(
        self, rows: np.ndarray, items: np.ndarray, owners: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each user's latest history enters once, with `UNKNOWN` for its rows.

        A positive follows it if it was made after that same history. An earlier one is in it
        already, or else has dropped out of it and comes first.
        """
        assert self.histories is not None
        active, which = self.sequences.lengths > 0, self.fields["history"]
        latest = which[self.sequences.offsets[1:].clip(1) - 1] if len(self) else 0 * active
        past = self.histories.spans(
            self.histories.offsets[latest], np.append(self.histories.lengths, 0)[latest] * active
        )
        follows, size = which[rows] == latest[owners], np.int64(len(self.items))
        keep = follows | ~np.isin(owners * size + items, past.owners() * size + past.values)
        turns = np.r_[2 * follows[keep], np.ones(len(past.values))]
        rows = np.r_[rows[keep], np.full(len(past.values), UNKNOWN)]
        items, owners = np.r_[items[keep], past.values], np.r_[owners[keep], past.owners()]
        order = np.lexsort((turns, owners))
        return rows[order], items[order], owners[order]

    def pasts(self) -> tuple[Ragged, np.ndarray, np.ndarray]:
        """Lists of items, and for each row its list and how much of that came before it."""
        if self.histories is not None:
            which = self.fields["history"]
            return self.histories, which, self.histories.lengths[which]
        pasts, depths = self.earlier(self.labels)
        return pasts, self.sequences.owners(), depths

    def earlier(self, marked: np.ndarray) -> tuple[Ragged, np.ndarray]:
        """Each user's known items on the marked rows, and how many of those precede each row."""
        lists = self.sequences.where(counted := marked & (self.sequences.values != UNKNOWN))
        before = running_total(counted)[self.moments()]
        return lists, before - lists.offsets[self.sequences.owners()]

    def _arrays(self) -> list[np.ndarray]:
        own = () if self.histories is None else (self.histories.values, self.histories.offsets)
        return [*super()._arrays(), *own]
