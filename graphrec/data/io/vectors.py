"""A vector for each id, and the files that hold them: word2vec text and Parquet."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from graphrec.data.seen_events import SeenEvents
from graphrec.data.vocabulary import UNKNOWN, Vocabulary, as_texts
from graphrec.errors import GraphrecError
from graphrec.files import check_target, checksum, is_parquet, replacing

_TEXT_SUFFIXES = (".txt", ".vec", ".emb", ".txt.gz", ".vec.gz")
_ROWS_PER_WRITE = 4096
_SEEN = "graphrec.seen"


@dataclass(frozen=True, eq=False, repr=False)
class Vectors:
    """A vector for each id. Indexing, `in` and iteration work by id, as on a dict.

    Args:
        ids: the vocabulary of N ids.
        values: [N, dim] vectors, where row n belongs to the id at index n.
        seen: a sample of the events that the vectors were learned from, if that is known.

    Example:
        >>> vectors = graphrec.read_vectors("items.txt")
        >>> vectors["B00A"]  # [dim]
        >>> vectors.save("items.parquet")
    """

    ids: Vocabulary
    values: np.ndarray
    seen: SeenEvents | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"{len(self):,} vectors of {self.values.shape[1]} numbers"

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids.ids.to_pylist())

    def __contains__(self, id: Any) -> bool:
        return bool(self.ids.encode([id])[0] != UNKNOWN)

    def __getitem__(self, id: Any) -> np.ndarray:
        (row,) = self.ids.encode([id])
        if row == UNKNOWN:
            raise KeyError(id)
        return self.values[row]

    def save(self, path: str | PathLike[str]) -> None:
        """Write word2vec text, or Parquet with the columns `id` and `vector`, by the path's suffix.

        `seen` goes in Parquet's metadata, or beside the text in `NAME.seen.json`.
        """
        path = Path(path)
        check_writable(path, self.ids)
        flat = pa.array(self.values.ravel())
        lists = pa.FixedSizeListArray.from_arrays(flat, self.values.shape[1])
        with replacing(path) as partial:
            if is_parquet(path):
                noted = self.seen and {_SEEN: self.seen.to_json()}
                table = pa.table({"id": self.ids.ids, "vector": lists}, metadata=noted)
                parquet.write_table(table, partial)
                return
            with pa.output_stream(partial) as sink:
                sink.write("{} {}\n".format(*self.values.shape).encode())
                for first in range(0, len(self), _ROWS_PER_WRITE):
                    rows = slice(first, first + _ROWS_PER_WRITE)
                    numbers = pc.binary_join(lists[rows].cast(pa.list_(pa.string())), " ")
                    lines = zip(self.ids.ids[rows].to_pylist(), numbers.to_pylist(), strict=True)
                    sink.write("".join(f"{id} {vector}\n" for id, vector in lines).encode())
            if self.seen:
                with replacing(_note_beside(path)) as note:
                    facts = {"checksum": checksum(partial), _SEEN: self.seen.to_json()}
                    note.write_text(json.dumps(facts) + "\n")


def check_writable(path: Path, ids: Vocabulary, also: str = "") -> None:
    """Raise unless vectors with these ids can be saved at `path`.

    `also` is another suffix that the caller accepts, to be named in the error.
    """
    check_target(path)
    if is_parquet(path):
        return
    if not path.name.lower().endswith(_TEXT_SUFFIXES):
        others = " or ".join(filter(None, [".parquet", also]))
        raise GraphrecError(f"{path}: name a .txt file for word2vec text, or a {others} file")
    if spaced := ids.ids.filter(pc.match_substring_regex(ids.ids, r"[\s\v]|^$"))[:1].to_pylist():
        raise GraphrecError(f"word2vec text cannot hold the id {spaced[0]!r}; name a .parquet file")


def read_vectors(path: str | PathLike[str]) -> Vectors:
    """Read a file of vectors.

    Args:
        path: word2vec or GloVe text, or a .parquet file with a column of ids and either a column
            of lists or a float column for each dimension.

    Returns:
        `Vectors` with [N, dim] float32 values, in the file's order.

    Example:
        >>> vectors = graphrec.read_vectors("items.txt")
        >>> vectors["B00A"]  # [dim]
    """
    path = Path(path).expanduser()
    try:
        ids, values = _from_parquet(path) if is_parquet(path) else _from_text(path)
        if not values.size:
            raise GraphrecError("it holds no vectors")
        if (broken := np.flatnonzero(~np.isfinite(values).all(1))).size:
            raise GraphrecError(f"the vector of {ids[broken[0]].as_py()!r} is not finite")
        if len(tally := pc.value_counts(ids)) < len(ids):
            repeated = tally.field("values")[np.argmax(tally.field("counts"))].as_py()
            raise GraphrecError(f"the id {repeated!r} has more than one vector")
    except UnicodeDecodeError:
        raise GraphrecError(f"{path}: not UTF-8 text; use word2vec text or Parquet") from None
    except (GraphrecError, OSError, pa.ArrowException) as error:
        raise GraphrecError(f"{path}: {' '.join(str(error).split())[:300]}") from None
    return Vectors(Vocabulary(ids), values, events_seen_by(path))


def events_seen_by(path: Path) -> SeenEvents | None:
    """Read the `SeenEvents` saved with a file of vectors. None if it is absent or out of date."""
    with suppress(OSError, ValueError, KeyError):
        if is_parquet(path):
            return SeenEvents.from_json((parquet.read_schema(path).metadata or {})[_SEEN.encode()])
        if (facts := json.loads(_note_beside(path).read_bytes()))["checksum"] == checksum(path):
            return SeenEvents.from_json(facts[_SEEN])
    return None


def _note_beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.seen.json")


def _from_text(path: Path) -> tuple[pa.Array, np.ndarray]:
    with pa.input_stream(path) as file:
        lines = pa.array(file.read().decode("utf-8-sig").split("\n"), pa.large_string())
    lines = pc.ascii_trim_whitespace(lines)
    rows = pc.ascii_split_whitespace(lines.filter(pc.not_equal(lines, "")))
    first = rows[0].as_py() if len(rows) else []
    if len(first) == 2 and all(map(str.isdecimal, first)):
        rows = rows[1:]
        if len(rows) != int(first[0]):
            raise GraphrecError(f"its first line promises {first[0]} vectors, not {len(rows)}")
    ids = pc.list_element(rows, 0)
    return ids, _matrix(ids, pc.list_slice(rows, 1))


def _from_parquet(path: Path) -> tuple[pa.Array, np.ndarray]:
    table = parquet.ParquetFile(path).read()
    # pandas writes its index last. With a name it is the ids; without, perhaps only row numbers.
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    fields = sorted(table.schema, key=lambda f: f.name not in index or f.name.startswith("__"))
    key = next((f.name for f in fields if not _is_numbers(f.type)), None)
    if key is None:
        raise GraphrecError("it has no column of ids, as text or whole numbers")
    if table[key].null_count:
        raise GraphrecError(f"a row has no id in the column {key!r}")
    ids = as_texts(table[key].to_pylist())
    others = [f for f in fields if f.name not in (key, *index)]
    lists = [f.name for f in others if pa.types.is_nested(f.type)]
    if len(lists := [name for name in lists if name == "vector"] or lists) > 1:
        raise GraphrecError(f"{' and '.join(lists)} all hold lists; name the right one 'vector'")
    if lists:
        return ids, _matrix(ids, table[lists[0]].combine_chunks())
    return ids, np.array([table[f.name].cast(pa.float32(), safe=False) for f in others]).T


def _is_numbers(type: pa.DataType) -> bool:
    return pa.types.is_floating(type) or pa.types.is_nested(type)


def _matrix(ids: pa.Array, lists: pa.Array) -> np.ndarray:
    """Stack the lists into a [ids, dim] float32 array, or raise if their lengths differ."""
    widths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if (odd := np.flatnonzero(widths != widths[:1])).size:
        found, expected = widths[odd[0]], widths[0]
        raise GraphrecError(f"{ids[odd[0]].as_py()!r} has {found} numbers, and not {expected}")
    numbers = lists.flatten().cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    return numbers.reshape(len(ids), widths.max(initial=0))
