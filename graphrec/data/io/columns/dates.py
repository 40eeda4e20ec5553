"""Telling which columns hold times, and in what format."""

import re
from collections.abc import Sequence

from duckdb import DuckDBPyRelation

from graphrec.data.duplicates import LEAST_UNIX_TIME
from graphrec.data.io.sql import literal, sql_list

_DATES = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_CLOCKS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S %z")

SPREADSHEET, SECONDS = "spreadsheet", "seconds"
SPREADSHEET_DAYS = 32_874, 54_789  # 1990 to 2050, counted from the end of 1899

_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    r"|\d\d?[ -]MONTH[ -]\d{2,4}|MONTH \d\d?,? \d{4})(,?[ T]\d\d?:\d\d.*)?"
    r"|.{0,12}MONTH.{0,9}\d\d:\d\d.*|\d{8}T\d{6}.*|(19|20)\d\d-(0[1-9]|1[0-2])".replace(
        "MONTH", "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
    ),
    re.IGNORECASE,
)
_COMPACT_DATE = re.compile(r"(199|20[0-4])\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE)
# From 1989 to 2036, in seconds, milliseconds, microseconds or nanoseconds.
_UNIX_TIME = re.compile(r"([6-9]|1\d|20)\d{8}(\d{3}){0,3}(\.\d+)?")
_SPREADSHEET_DAY = re.compile(r"[345]\d{4}([.,]\d+)?")


def holds_dates(cells: Sequence[str]) -> bool:
    return _nearly_all(cells, _DATE)


def holds_times_of_day(cells: Sequence[str]) -> bool:
    return _nearly_all(cells, _CLOCK)


def holds_dates_as_numbers(cells: Sequence[str]) -> bool:
    """Return whether most cells look like 20240301, or like the spreadsheet day 45352."""
    return _nearly_all(cells, _COMPACT_DATE) or _nearly_all(cells, _SPREADSHEET_DAY)


def may_hold_times(cells: Sequence[str]) -> bool:
    """Return whether most cells could be Unix times, or dates without separators."""
    return _nearly_all(cells, _UNIX_TIME) or _nearly_all(cells, _COMPACT_DATE)


def _nearly_all(cells: Sequence[str], pattern: re.Pattern[str]) -> bool:
    """Return whether over 70% of the first 200 cells match the pattern."""
    cells = cells[:200]
    return sum(bool(pattern.fullmatch(cell)) for cell in cells) > 0.7 * len(cells)


def parsed(text: str, date: str) -> str:
    """Return SQL that parses `text` in the format `date`, optionally followed by a time of day."""
    formats = [date]
    if "%H" not in date and "%I" not in date and "%z" not in date:
        with_clocks = (f"{date}{gap}{clock}" for gap in (" ", ", ") for clock in _CLOCKS)
        formats = [f"{date} {_CLOCKS[0]}", date, *with_clocks]
    return f"try_strptime({text}, {sql_list(formats)})"


def possible_dates(rows: DuckDBPyRelation, first_rows: DuckDBPyRelation, text: str) -> list[str]:
    """Return the time formats that fit the SQL expression `text`.

    The list is empty if no format is needed or recognised, and has two entries if the cells are
    ambiguous, as 03/04/2024 is. All `rows` are scanned only to choose between two date formats.
    """

    def filled(rows: DuckDBPyRelation) -> DuckDBPyRelation:
        return rows.project(f"{text} AS cell").filter("cell != ''")

    if not (first := [cell for (cell,) in filled(first_rows).fetchall()]):
        return []
    numbers = [float(c.replace(",", ".")) for c in first if re.fullmatch(r"-?\d+([.,]\d+)?", c)]
    if first[0].isdecimal() and first[0].startswith(("19", "20")) and len(first[0]) in _COMPACT:
        date = _COMPACT[len(first[0])]
        every = filled(first_rows).aggregate(f"count({parsed('cell', date)}) = count(*)")
        if every.fetchall()[0][0]:
            return [date]
    if numbers:
        low, high = SPREADSHEET_DAYS
        days = sum(low <= n <= high for n in numbers)
        small = sum(n < LEAST_UNIX_TIME for n in numbers)
        return [SPREADSHEET, SECONDS] if days > small / 2 else [SECONDS] * bool(small)

    def time(date: str) -> str:  # %Y would take 24 for the year 24
        return f"if(year({parsed('cell', date)}) >= 1000, {parsed('cell', date)}, NULL)"

    usual = next((cell for cell in first if not cell.startswith("0000") and "0001" not in cell), "")
    probe = first_rows.limit(1).project(f"{literal(usual)} AS cell")
    (times,) = probe.project(", ".join(map(time, _DATES))).fetchall()
    dates = [date for date, found in zip(_DATES, times, strict=True) if found]
    if len(dates) < 2:
        return dates
    both = filled(rows).distinct().project(f"{time(dates[0])} AS one, {time(dates[1])} AS other")
    counts = both.aggregate("count(one), count(other), bool_or(one != other)")
    ((ones, others, differ),) = counts.fetchall()
    if ones != others:
        return [dates[ones < others]]
    return dates[: 1 + bool(differ)]
