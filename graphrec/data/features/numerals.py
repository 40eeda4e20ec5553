"""Parsing numbers that may have currency signs, digit grouping and either decimal mark."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_NUMBER = r"^[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d{1,2})?$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"
_GAP = r"[\s\x{a0}\x{202f}'’]"
_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|%|(?i:kr\.?|zł|kč|ft|lei|rs\.?|元|円|원)"
    "|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|RUB|KRW|TRY|ZAR"
)
_SIGNS = rf"^(-?)(?:{_CURRENCY}){_GAP}*|{_GAP}*(?:{_CURRENCY})$|[.,][-–]$"
_GROUPED = {
    ".": r"^[-+]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?$",
    ",": r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$",
}
_SURELY_DECIMAL_COMMA = r"^[-+]?([\d.]*,(\d{1,2}|\d{4,})|(0|\d+\.\d+),\d+|\d+(\.\d{3}){2,})$"
_SURELY_DECIMAL_POINT = r"^[-+]?([\d,]*\.(\d{1,2}|\d{4,})|(0|\d+,\d+)\.\d+|\d+(,\d{3}){2,})$"


def as_numbers(cells: pa.Array) -> np.ndarray:
    """Parse text cells as floats, with NaN where a cell is not a number."""
    grouped = pc.match_substring_regex(cells, _THOUSANDS)
    cells = pc.if_else(grouped, pc.replace_substring(cells, ",", ""), cells)
    numeric = pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, None)
    numbers = pc.replace_substring(numeric, ",", ".").cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def decimal_mark(cells: pa.Array) -> str:
    """Return "," if more cells clearly use a decimal comma than a decimal point, else "."."""
    commas, points = (
        pc.sum(pc.match_substring_regex(_bare(cells), pattern), min_count=0).as_py()
        for pattern in (_SURELY_DECIMAL_COMMA, _SURELY_DECIMAL_POINT)
    )
    return "," if commas > points else "."


def plain_numerals(cells: pa.Array, mark: str) -> pa.Array:
    """Rewrite numbers whose decimal mark is `mark` with a point, and no currency or grouping.

    Cells that are not numbers are unchanged.
    """
    bare = _bare(cells)
    ungrouped = pc.replace_substring(bare, "," if mark == "." else ".", "")
    bare = pc.if_else(pc.match_substring_regex(bare, _GROUPED[mark]), ungrouped, bare)
    pointed = pc.replace_substring(bare, ",", ".")
    return pc.if_else(pc.match_substring_regex(pointed, _NUMBER), pointed, cells)


def numbers_in(cells: pa.Array) -> np.ndarray:
    """Parse a text column as floats, detecting its decimal mark. Other cells become NaN."""
    return as_numbers(plain_numerals(cells, decimal_mark(cells)))


def _bare(cells: pa.Array) -> pa.Array:
    """Strip currency and percent signs, and spaces or apostrophes between groups of digits."""
    bare = pc.replace_substring_regex(cells, _SIGNS, r"\1")
    return pc.replace_substring_regex(bare, rf"{_GAP}(\d{{3}})\b", r"\1")
