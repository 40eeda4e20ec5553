"""Raw ids and the indices that stand for them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.data.ragged import ranges
from graphrec.jit import kernel

UNKNOWN = -1


class Vocabulary:
    """Distinct text ids; an id's index is its position. Any other id is `UNKNOWN`."""

    def __init__(self, ids: pa.Array | pa.ChunkedArray) -> None:
        ids = ids.cast(pa.large_string())
        self.ids = ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids

    @classmethod
    def counting(cls, size: int) -> "Vocabulary":
        """Each id is its own index."""
        return cls(pa.array(np.arange(size)))

    def __len__(self) -> int:
        return len(self.ids)

    def encode(self, ids: Iterable[Any] | pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Each id's index. Ids are turned into text as the reader turns them."""
        if not isinstance(ids, pa.Array | pa.ChunkedArray):
            ids = as_texts(ids)
        elif ids.type not in (pa.string(), pa.large_string()):
            ids = as_texts(ids.to_pylist())
        asked = Vocabulary(pc.unique(ids)).hashes()
        hashes, order = self._by_hash
        starts = np.searchsorted(hashes, asked)
        matches = order[ranges(starts, np.searchsorted(hashes, asked, side="right") - starts)]
        # Two ids can share a hash, so the text decides.
        places = pc.index_in(ids, value_set=self.ids.take(matches)).fill_null(UNKNOWN).to_numpy()
        return np.append(matches, UNKNOWN).astype(np.int32)[places]

    def decode(self, indices: np.ndarray) -> pa.Array:
        return self.ids.take(indices)

    def subset(self, keep: np.ndarray) -> tuple["Vocabulary", np.ndarray]:
        """The ids that `keep` marks, and each old index's new one."""
        renumbered = np.where(keep, np.cumsum(keep) - 1, UNKNOWN).astype(np.int32)
        return Vocabulary(self.ids.filter(keep)), renumbered

    def hashes(self) -> np.ndarray:
        """A 64-bit hash of each id, the same in every process and release."""
        _, offsets, text = self.ids.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(self) + 1, self.ids.offset * 8)
        return _fnv1a(np.frombuffer(text, np.uint8), bounds)

    @cached_property
    def _by_hash(self) -> tuple[np.ndarray, np.ndarray]:
        hashes = self.hashes()
        order = np.argsort(hashes)
        return hashes[order], order


def as_text(raw: Any) -> str:
    raw = raw.item() if hasattr(raw, "item") else raw  # a numpy or torch scalar
    return str(raw).removesuffix(".0") if isinstance(raw, float) else str(raw).strip(" ")


def as_texts(raw: Iterable[Any]) -> pa.Array:
    return pa.array(map(as_text, raw), pa.large_string())


@kernel
def _fnv1a(text: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    hashes = np.full(len(bounds) - 1, np.uint64(0xCBF29CE484222325))
    for row in range(len(hashes)):
        for byte in text[bounds[row] : bounds[row + 1]]:
            hashes[row] = (hashes[row] ^ np.uint64(byte)) * np.uint64(0x100000001B3)
    return hashes
