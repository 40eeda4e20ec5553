"""The typed table of events that every log is stored as."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import xxhash

from graphrec.data.ragged import Ragged, running_total
from graphrec.data.vocabulary import UNKNOWN, Vocabulary, picked

# Each column, and its value in a row that has none.
MISSING_VALUES = {
    "amount": np.float32("nan"),
    "history": np.int32(UNKNOWN),
    "label": np.True_,
    "order": np.uint32(0),
    "rating": np.float32("nan"),
    "time": np.float64("nan"),
    "type": np.int8(UNKNOWN),
    "weight": np.float32(1),
}


@dataclass(frozen=True, eq=False, repr=False)
class Events:
    """Rows of a log, grouped by user and oldest first.

    `sequences[user]` holds that user's item indices. Each column is a [rows] array aligned with
    `sequences.values`, or is None if the log lacks it.

    Attributes:
        time: in Unix seconds, or on the log's own clock.
        weight: what a row counts for in graphs, popularity and losses. A typical row has 1.
        type: the event type, as a position in the log's `origin.type_weights`.
        label: false for a negative, such as an impression that was not clicked.
        amount: the quantity as it was logged, which is negative for a return.
        order: a hash of the ids of the row's order or session.
        history: the index of the row's own list in `histories`.
        histories: the distinct pre-joined histories (item lists that came in a column of the log).
        columns: the log's feature columns, as text.
    """

    users: Vocabulary
    items: Vocabulary
    sequences: Ragged
    time: np.ndarray | None = None
    weight: np.ndarray | None = None
    type: np.ndarray | None = None
    label: np.ndarray | None = None
    rating: np.ndarray | None = None
    amount: np.ndarray | None = None
    order: np.ndarray | None = None
    history: np.ndarray | None = None
    histories: Ragged | None = None
    columns: pa.Table | None = None

    def __len__(self) -> int:
        return len(self.sequences.values)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The numeric columns that the table has, by name."""
        return {n: getattr(self, n) for n in MISSING_VALUES if getattr(self, n) is not None}

    def with_arrays(self, arrays: dict[str, np.ndarray]) -> "Events":
        """Return a copy with these numeric columns added or replaced."""
        return replace(self, **arrays)  # type: ignore[arg-type]

    def filled(self, name: str) -> np.ndarray:
        """Return a [rows] column, filled from `MISSING_VALUES` if the table lacks it."""
        values = self.arrays.get(name)
        return np.full(len(self), MISSING_VALUES[name]) if values is None else values

    @property
    def are_impressions(self) -> bool:
        """Whether the rows have labels or their own histories, and so are not just positives."""
        return self.label is not None or self.history is not None

    @cached_property
    def item_counts(self) -> np.ndarray:
        return np.bincount(self.sequences.values, minlength=len(self.items))

    def mentions(self) -> np.ndarray:
        """Return [items] counts of appearances in rows and in pre-joined histories."""
        if self.histories is None:
            return self.item_counts
        return self.item_counts + np.bincount(self.histories.values, minlength=len(self.items))

    def take(self, rows: np.ndarray, offsets: np.ndarray) -> "Events":
        """Select rows by mask or by index. `offsets` [users + 1] divides them among the users."""
        columns = self.columns
        if columns is not None:
            columns = columns.filter(rows) if rows.dtype == bool else columns.take(rows)
        sequences = Ragged(self.sequences.values[rows], offsets)
        taken = replace(self, sequences=sequences, columns=columns)
        return taken.with_arrays({name: values[rows] for name, values in self.arrays.items()})

    def filter_rows(self, keep: np.ndarray) -> "Events":
        """Select the rows that the mask `keep` marks. User and item indices do not change."""
        kept = self.take(keep, running_total(keep)[self.sequences.offsets])
        if self.histories is None or kept.history is None:
            return kept
        used, first, numbers = np.unique(kept.history, True, True)
        order = np.argsort(first)  # by first use, so dropped rows do not affect the numbers
        history = np.argsort(order)[numbers].astype(np.int32)
        return replace(kept, history=history, histories=self.histories.rows(used[order]))

    def where(self, keep: np.ndarray) -> "Events":
        """Select the rows that `keep` marks, then drop unused users and items and renumber."""
        return self.filter_rows(keep).compacted()

    def compacted(self) -> "Events":
        """Drop the users and items that appear in no row or history, and renumber the rest."""
        active = self.sequences.lengths > 0
        sequences = Ragged.from_lengths(self.sequences.values, self.sequences.lengths[active])
        kept = replace(self, users=self.users.subset(active)[0], sequences=sequences)
        return kept.renumbered(*self.items.subset(kept.mentions() > 0))

    def renumbered(self, items: Vocabulary, indices: np.ndarray) -> "Events":
        """Move to the vocabulary `items`, where old item i has the index `indices[i]`.

        An item that maps to `UNKNOWN` keeps its rows, but is removed from pre-joined histories.
        """
        sequences, histories = Ragged(indices[self.sequences.values], self.sequences.offsets), None
        if self.histories is not None:
            values = indices[self.histories.values]
            histories = Ragged(values, self.histories.offsets).where(values != UNKNOWN)
        return replace(self, items=items, sequences=sequences, histories=histories)

    def history_ends(self) -> np.ndarray:
        """Return [rows] end positions: a row's history is its user's rows before that end.

        The end is usually the row itself. Impressions that share a time were shown together, so
        their histories all end at the first of them.
        """
        rows, clock = np.arange(len(self)), self.history if self.time is None else self.time
        if clock is None or not self.are_impressions:
            return rows
        is_first = (self.sequences.positions() == 0) | (clock != np.roll(clock, 1))
        return np.maximum.accumulate(rows * is_first)

    @cached_property
    def simultaneous(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the rows that repeat an earlier row's user, item and time.

        A second array of the same length has the position of the first row that each one repeats.
        """
        repeats = firsts = np.empty(0, np.int64)
        if self.time is not None and (self.time[1:] == self.time[:-1]).any():
            previous = self.sequences.previous_equal()
            repeats = np.flatnonzero(previous >= 0)
            repeats = repeats[self.time[previous[repeats]] == self.time[repeats]]
            # Each points at the one before it, so the pointers are followed in doubling strides.
            pointers = np.arange(len(self), dtype=np.int32)
            pointers[repeats] = previous[repeats]
            while (pointers[firsts := pointers[repeats]] != firsts).any():
                pointers[repeats] = pointers[firsts]
        return repeats, firsts

    def collapsed(self) -> "Events":
        """Merge the rows that share a user, an item and a time, adding up their weights."""
        repeats, firsts = self.simultaneous
        if not len(repeats):
            return self
        keep, weight = np.ones(len(self), bool), self.filled("weight").copy()
        keep[repeats] = False
        np.add.at(weight, firsts, weight[repeats])
        return replace(self, weight=weight).filter_rows(keep)

    def positives(self) -> "Events":
        """Return the positive events, which graphs and retrievers learn from.

        With pre-joined histories, each user's latest history is merged in, so that an event that is
        both a row and part of that history counts once.
        """
        if not self.are_impressions:
            return self
        plain = replace(self, label=None, history=None, histories=None)
        if self.histories is None or self.history is None:
            return plain.filter_rows(self.filled("label"))
        rows, items, owners = self._around_latest_histories(self.histories, self.history)
        arrays = {
            name: np.where(rows == UNKNOWN, MISSING_VALUES[name], values[rows])
            for name, values in plain.arrays.items()
        }
        if self.time is not None:  # a pre-joined event takes the next row's time, its upper bound
            known = np.where(rows == UNKNOWN, len(rows), np.arange(len(rows)))
            following = np.append(rows, 0)[np.minimum.accumulate(known[::-1])[::-1]]
            last = self.sequences.offsets[owners + 1] - 1
            is_own = (following >= self.sequences.offsets[owners]) & (following <= last)
            arrays["time"] = self.time[np.where(is_own, following, last)]
        sequences = Ragged.from_lengths(items, np.bincount(owners, minlength=len(self.users)))
        columns = None if self.columns is None else picked(self.columns, rows)
        return replace(plain, sequences=sequences, columns=columns).with_arrays(arrays)

    def fingerprint(self) -> str:
        """Return a hash of the table's contents. Saved models hold it, so it must never change."""
        digest, lists = xxhash.xxh3_128(b"[][]"), self.sequences
        arrays = [self.users.hashes(), self.items.hashes(), lists.offsets, lists.values]
        arrays += self.arrays.values()
        arrays += [] if self.histories is None else [self.histories.values, self.histories.offsets]
        if self.columns:
            digest.update(f"{self.columns.column_names}".encode())
            arrays += column_hashes(self.columns)
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def _around_latest_histories(
        self, histories: Ragged, numbers: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Merge each user's positive rows with their latest pre-joined history.

        Returns each merged event's row, item and user, in order. An event from the history has
        `UNKNOWN` for its row. A positive that was logged with that history comes after it. An
        earlier one is in the history already, or has dropped out of it and comes first.
        """
        rows, active = np.flatnonzero(self.filled("label")), self.sequences.lengths > 0
        items, owners = self.sequences.values[rows], self.sequences.owners()[rows]
        latest = numbers[self.sequences.offsets[1:].clip(1) - 1] if len(self) else 0 * active
        lengths = np.append(histories.lengths, 0)[latest] * active
        past = histories.spans(histories.offsets[latest], lengths)
        follows, size = numbers[rows] == latest[owners], np.int64(len(self.items))
        keep = follows | ~np.isin(owners * size + items, past.owners() * size + past.values)
        sort_keys = np.r_[2 * follows[keep], np.ones(len(past.values))]
        rows = np.r_[rows[keep], np.full(len(past.values), UNKNOWN)]
        items, owners = np.r_[items[keep], past.values], np.r_[owners[keep], past.owners()]
        order = np.lexsort((sort_keys, owners))
        return rows[order], items[order], owners[order]


def column_hashes(table: pa.Table) -> list[np.ndarray]:
    """Return, for each text column, [rows] 64-bit hashes of its cells."""
    return [Vocabulary(column.fill_null("")).hashes() for column in table.columns]
