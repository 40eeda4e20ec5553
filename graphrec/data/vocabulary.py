"""Raw ids and the indices that stand for them."""

import logging
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.data.ragged import Ragged, ranges
from graphrec.errors import GraphrecError
from graphrec.jit import kernel

UNKNOWN = -1
# How R, pandas and databases write a missing value. As an id in quotes, each is ordinary text.
MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "\\N")
# How spreadsheets and floats write a number whose last digits they have dropped.
ROUNDED = r"-?\d([.,]\d+[eE]\+?|[eE]\+)\d\d?"
LOST_DIGITS = "has lost digits to a float or a spreadsheet; export the ids as text"
_FEW_IDS = 20
_FLOAT = re.compile(r"-?\d+\.0+")


class Vocabulary:
    """Maps distinct text ids to indices and back. An id that it lacks maps to `UNKNOWN` (−1).

    Args:
        ids: [N] distinct ids, kept as text in `ids`. An id's index is its position.

    Example:
        >>> items = Vocabulary(pa.array(["a", "b"]))
        >>> items.encode(["b", "z"]).tolist()
        [1, -1]
    """

    def __init__(self, ids: pa.Array | pa.ChunkedArray) -> None:
        ids = ids.cast(pa.large_string())
        self.ids = ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids
        self._was_asked = False

    @classmethod
    def counting(cls, size: int) -> "Vocabulary":
        """Return the vocabulary "0", "1", …, in which each id is its own index."""
        return cls(pa.array(np.arange(size)))

    def __len__(self) -> int:
        return len(self.ids)

    def encode(self, ids: Iterable[Any] | pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Return each id's int32 index, or `UNKNOWN`. Ids become text as they do in the reader."""
        if not isinstance(ids, pa.Array | pa.ChunkedArray):
            ids = as_texts(ids)
        elif ids.type not in (pa.string(), pa.large_string()):
            ids = as_texts(ids.to_pylist())
        matches = self._with_hashes(Vocabulary(pc.unique(ids)).hashes())
        # Two ids can share a hash, so the text decides.
        found = pc.index_in(ids, value_set=self.ids.take(matches)).fill_null(UNKNOWN).to_numpy()
        return np.append(matches, UNKNOWN).astype(np.int32)[found]

    def find(self, ids: Iterable[Any], fate: str | None = None) -> np.ndarray:
        """Like `encode`, for ids that a caller gives, where 17850.0 also finds 17850.

        If `fate` is given, unknown ids are logged in a warning that starts "unknown {fate}".
        """
        indices = self._found(ids := listed(ids))
        if fate and len(positions := np.flatnonzero(indices == UNKNOWN)):
            report_unknown(fate, _at(ids, positions), len(indices))
        return indices

    def _found(self, ids: Any) -> np.ndarray:
        """Encode the ids. An unknown "17850.0", as pandas writes it, is retried as "17850"."""
        positions = np.flatnonzero((indices := self.encode(ids)) == UNKNOWN)
        unknown = zip(positions, map(as_text, _at(ids, positions)), strict=True)
        if floats := {
            index: text.partition(".")[0] for index, text in unknown if _FLOAT.fullmatch(text)
        }:
            indices[[*floats]] = self.encode(floats.values())
        return indices

    def encode_lists(self, lists: pa.Array | pa.ChunkedArray) -> Ragged:
        """Encode an Arrow array of id lists as lists of indices. A null list becomes empty."""
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        return Ragged.from_lengths(self.find(pc.list_flatten(lists)), lengths)

    def decode(self, indices: np.ndarray) -> pa.Array:
        """Return the ids at these indices."""
        return self.ids.take(indices)

    def subset(self, keep: np.ndarray) -> tuple["Vocabulary", np.ndarray]:
        """Return the ids that `keep` marks, and each old index's new index or `UNKNOWN`."""
        renumbered = np.where(keep, np.cumsum(keep) - 1, UNKNOWN).astype(np.int32)
        return Vocabulary(self.ids.filter(keep)), renumbered

    def extended(self, ids: pa.Array) -> "Vocabulary":
        """Return a vocabulary with those of the distinct `ids` that this one lacks appended."""
        return Vocabulary(pa.concat_arrays([self.ids, ids.filter(self.encode(ids) == UNKNOWN)]))

    def hashes(self) -> np.ndarray:
        """A 64-bit hash of each id, the same in every process and release."""
        _, offsets, text = self.ids.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(self) + 1, self.ids.offset * 8)
        return _fnv1a(np.frombuffer(text, np.uint8), bounds)

    def _with_hashes(self, asked: np.ndarray) -> np.ndarray:
        """Return the indices of the ids whose hash is in `asked`.

        A first lookup of a few ids scans, since sorting pays only for many ids or repeated lookups.
        """
        is_first, self._was_asked = not self._was_asked, True
        if is_first and len(asked) <= _FEW_IDS:
            return np.flatnonzero(np.isin(self.hashes(), asked))
        hashes, order = self._by_hash
        starts = np.searchsorted(hashes, asked)
        return order[ranges(starts, np.searchsorted(hashes, asked, side="right") - starts)]

    @cached_property
    def _by_hash(self) -> tuple[np.ndarray, np.ndarray]:
        hashes = self.hashes()
        order = np.argsort(hashes)
        return hashes[order], order


def picked(source: Any, rows: np.ndarray) -> Any:
    """Take rows of an Arrow array or table, with nulls where the index is `UNKNOWN`."""
    return source.take(pa.array(rows, mask=rows == UNKNOWN))


def as_text(raw: Any) -> str:
    """Convert an id or value to text as the reader does: trimmed, and with 17.0 as "17"."""
    raw = raw.as_py() if isinstance(raw, pa.Scalar) else raw
    raw = raw.item() if hasattr(raw, "item") else raw  # a numpy or torch scalar
    if isinstance(raw, Decimal):
        return re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", f"{raw:f}")
    return str(raw).removesuffix(".0") if isinstance(raw, float) else str(raw).strip(" ")


def as_texts(raw: Iterable[Any]) -> pa.Array:
    return pa.array(map(as_text, raw), pa.large_string())


def listed(ids: Iterable[Any]) -> Any:
    """Return the ids as a list, or an Arrow array as it is. A single string is an error."""
    if isinstance(ids, str):
        raise GraphrecError(f"expected a list of ids, not the single text {ids!r}")
    return ids if isinstance(ids, pa.Array | pa.ChunkedArray) else list(ids)


def _at(ids: Any, positions: np.ndarray) -> list[Any]:
    return [ids[n] for n in positions] if isinstance(ids, list) else ids.take(positions).to_pylist()


def report_unknown(what: str, ids: list[Any], asked: int) -> None:
    """Log a warning with the first few unknown `ids`, and their count out of the `asked`."""
    sample = ", ".join(repr(str(id)) for id in ids[:3]) + ", …" * (len(ids) > 3)
    logging.getLogger("graphrec").warning(f"unknown {what}: {sample} ({len(ids):,} of {asked:,})")


def as_cells(raw: Any, count: int) -> pa.Array:
    """Convert a feature's values to text or null, as the reader does. Lists are joined by "|".

    A single value is repeated for all `count` rows.
    """
    if isinstance(raw, pa.Array | pa.ChunkedArray):
        if raw.type in (pa.string(), pa.large_string()):
            return raw.cast(pa.large_string())
        raw = raw.to_pylist()
    texts = ("|".join(as_list(each)) for each in (raw if _is_many(raw) else [raw] * count))
    return pa.array([text or None for text in texts], pa.large_string())


def as_list(cell: Any) -> list[str]:
    """Return a cell's value or values as a list of texts, without the missing ones."""
    texts = map(as_text, cell if _is_many(cell) else [cell])
    return [text for text in texts if text not in (*MISSING, "<NA>")]


def _is_many(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


@kernel
def _fnv1a(text: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    hashes = np.full(len(bounds) - 1, np.uint64(0xCBF29CE484222325))
    for row in range(len(hashes)):
        for byte in text[bounds[row] : bounds[row + 1]]:
            hashes[row] = (hashes[row] ^ np.uint64(byte)) * np.uint64(0x100000001B3)
    return hashes
