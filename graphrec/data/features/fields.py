"""Encoding feature columns as weighted tokens, the only form in which a network sees them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphrec.config import FeatureKind
from graphrec.data.features.numerals import as_numbers, decimal_mark, numbers_in, plain_numerals
from graphrec.data.ragged import Ragged
from graphrec.data.roles import is_usual
from graphrec.data.vocabulary import Vocabulary

Tokens: TypeAlias = sparse.csr_array  # [rows, tokens] of float32 weights

KNOTS = 16
MIN_ROWS = 2  # a value seen once would only identify its row
MOSTLY = 0.9
_LONG_TEXT, _DISTINCT_SHARE = 6, 0.25

_LONG_CODE = r"^\d{15,}$"  # a float would drop its last digits
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,4}|\pL{2,}"
_SEPARATORS = {"category": r"[|^;,]", "words": r"\s+", "text": r"[^\pL\pM\pN]+"}


@dataclass(frozen=True, eq=False)
class Field:
    """The fitted encoder of one feature column.

    Its tokens are, in order: one for a missing value, one for each `known` hash, and one for each
    knot. A value that training did not see twice has no token, and so adds nothing.

    Attributes:
        known: ascending hashes of the categories, words or trigrams that have a token.
        knots: ascending quantiles of a numeric column. Empty for other kinds.
        decimal_mark: "." or "," for a numeric column.
    """

    name: str
    kind: FeatureKind
    known: np.ndarray
    knots: np.ndarray
    decimal_mark: str = ""

    @classmethod
    def fit(cls, name: str, column: pa.Array, kind: FeatureKind | None = None) -> "Field":
        """Learn a text column's tokens. Its kind is inferred unless `kind` is given."""
        cells, indices = _distinct(column)
        rows = np.bincount(indices, minlength=len(cells) + 1)[:-1]
        kind, knots, mark = kind or _kind_of(name, cells, rows), np.empty(0), ""
        if kind == "number":
            cells = plain_numerals(cells, mark := decimal_mark(cells))
            if (is_number := ~np.isnan(numbers := as_numbers(cells))).any():
                every = numbers[is_number].repeat(rows[is_number])
                knots = np.unique(np.quantile(every, np.linspace(0, 1, KNOTS), method="nearest"))
        parts, hashes = _parts(cells, kind)
        return cls(name, kind, hashes[rows @ parts >= MIN_ROWS], knots, mark)

    def __len__(self) -> int:
        return 1 + len(self.known) + len(self.knots)

    def encode(self, column: pa.Array) -> Tokens:
        """Return [rows, len(self)] token weights for a text column.

        Each of a cell's n known tokens weighs 1/√n. A number also splits a weight of 1 between the
        knots on either side of it.
        """
        cells, indices = _distinct(column)
        cells = plain_numerals(cells, self.decimal_mark) if self.decimal_mark else cells
        parts, hashes = _parts(cells, self.kind)
        _, in_column, in_known = np.intersect1d(hashes, self.known, return_indices=True)
        tokens = parts @ _matrix(in_column, in_known, 1, (len(hashes), len(self.known)))
        tokens = sparse.diags_array(np.diff(tokens.indptr).clip(1) ** -0.5) @ tokens
        present = sparse.hstack([tokens, self._on_knots(cells)])
        missing = _matrix([0], [0], 1, (1, 1))
        every = sparse.block_array([[None, present], [missing, None]], format="csr", dtype="f4")
        return every[indices]

    def _on_knots(self, cells: pa.Array) -> Tokens:
        """Return [cells, knots] weights that interpolate each number between its two knots."""
        shape, numbers = (len(cells), len(self.knots)), as_numbers(cells)
        rows = np.flatnonzero(~np.isnan(numbers) & bool(len(self.knots)))
        if not len(rows):
            return _matrix([], [], 0, shape)
        share, below = np.modf(np.interp(numbers[rows], self.knots, np.arange(len(self.knots))))
        above = np.minimum(below + 1, len(self.knots) - 1)
        return _matrix(np.r_[rows, rows], np.r_[below, above], np.r_[1 - share, share], shape)


@dataclass(frozen=True, eq=False)
class Fields:
    """The encoders of several columns, whose tokens are concatenated."""

    each: tuple[Field, ...] = ()

    @classmethod
    def fit(cls, table: pa.Table, kinds: Mapping[str, FeatureKind]) -> "Fields":
        return cls(tuple(Field.fit(n, table[n], kinds.get(n)) for n in table.column_names))

    def __len__(self) -> int:
        return len(self.each)

    def __add__(self, other: "Fields") -> "Fields":
        return Fields(self.each + other.each)

    @property
    def sizes(self) -> list[int]:
        """The number of tokens of each field."""
        return list(map(len, self.each))

    def encode(self, columns: Mapping[str, pa.Array] | pa.Table) -> Tokens:
        """Return [rows, sum(sizes)] token weights."""
        return sparse.hstack([each.encode(columns[each.name]) for each in self.each], format="csr")

    def to_lists(self) -> list[Any]:
        """Return the fields as lists that JSON can hold, which `from_lists` reads back."""
        return [
            [f.name, f.kind, f.known.tolist(), f.knots.tolist(), f.decimal_mark] for f in self.each
        ]

    @classmethod
    def from_lists(cls, lists: list[Any]) -> "Fields":
        fields = (
            Field(name, kind, np.array(known, np.uint64), np.array(knots), *mark)
            for name, kind, known, knots, *mark in lists
        )
        return cls(tuple(fields))


def _kind_of(name: str, cells: pa.Array, rows: np.ndarray) -> FeatureKind:
    """Infer a column's kind from its name, its distinct cells, and the row count of each."""
    if is_usual(name.rpartition(".")[2], "title"):
        return "text"
    if rows[~np.isnan(numbers_in(cells))].sum() > MOSTLY * rows.sum():
        is_code = pc.any(pc.match_substring_regex(cells, _LONG_CODE)).as_py()
        return "category" if is_code else "number"
    if name.endswith(":token_seq"):
        return "words"
    # A category's values are short and shared. Text has several words, and seldom repeats.
    lists = pc.split_pattern_regex(cells, _SEPARATORS["category"])
    parts, shares = pc.utf8_trim(lists.flatten(), " []'\""), rows[lists.value_parent_indices()]
    words = pc.count_substring_regex(parts, _WORD).to_numpy() @ shares / max(shares.sum(), 1)
    seldom_repeat = len(pc.unique(parts)) > _DISTINCT_SHARE * shares.sum()
    return "text" if words >= _LONG_TEXT or (words >= 2 and seldom_repeat) else "category"


def _distinct(column: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct cells and each row's index into them. A null gets `len(cells)`."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    coded = column.dictionary_encode()
    indices = coded.indices.fill_null(len(coded.dictionary)).to_numpy()
    return coded.dictionary.cast(pa.large_string()), indices


def _parts(cells: pa.Array, kind: FeatureKind) -> tuple[Tokens, np.ndarray]:
    """Split cells into parts: categories, words, trigrams or whole numbers, by `kind`.

    Returns a [cells, parts] matrix of 0 and 1, and the parts' hashes in ascending order.
    """
    if kind == "number":
        # A whole number may be a code, as may a stray word among numbers.
        numbers = as_numbers(cells)
        whole = pa.array(np.nan_to_num(numbers) + 0.0).cast(pa.large_string())
        owners = np.flatnonzero(~(numbers % 1 > 0))
        parts = pc.if_else(np.isnan(numbers), cells, whole).take(owners)
    else:
        lists = pc.split_pattern_regex(pc.utf8_lower(cells), _SEPARATORS[kind])
        parts = pc.utf8_trim(lists.flatten(), " []'\"")
        filled = pc.not_equal(parts, "")
        owners, parts = lists.value_parent_indices().filter(filled).to_numpy(), parts.filter(filled)
    words, indices = _distinct(parts)
    if kind == "text":
        grams = [[f"#{word}#"[n : n + 3] for n in range(len(word))] for word in words.to_pylist()]
        words = pa.array([gram for each in grams for gram in each], pa.large_string())
        own = Ragged.from_lengths(np.arange(len(words)), np.fromiter(map(len, grams), int))
        owners, indices = owners.repeat(own.lengths[indices]), own.rows(indices).values
    hashes, columns = np.unique(Vocabulary(words).hashes(), return_inverse=True)
    return _matrix(owners, columns[indices], 1, (len(cells), len(hashes))).sign(), hashes


def _matrix(rows: object, columns: object, weights: object, shape: tuple[int, int]) -> Tokens:
    indices = (np.asarray(rows, np.int64), np.asarray(columns, np.int64))
    values = np.broadcast_to(np.asarray(weights, np.float32), len(indices[0]))
    matrix = sparse.csr_array((values, indices), shape=shape)
    matrix.eliminate_zeros()
    return matrix
