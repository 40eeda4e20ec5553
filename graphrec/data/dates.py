"""Dates that are neither ISO nor numbers. Their column says whether the day comes first."""

import duckdb

from graphrec.data.sql import sql_list
from graphrec.errors import GraphrecError

_DATES = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_CLOCKS = (" %H:%M:%S", " %H:%M", "", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p")


def spelled_formats(rows: duckdb.DuckDBPyRelation, text: str) -> list[str]:
    """The formats of the cells that the SQL `text` gives; none if they are not spelled so."""
    cells = rows.project(f"{text} AS cell").filter("cell != ''")
    formats = {date: [date + clock for clock in _CLOCKS] for date in _DATES}

    def parsed(date: str) -> str:  # %Y would take 24 for the year 24
        time = f"try_strptime(cell, {sql_list(formats[date])})"
        return f"if(year({time}) >= 1000, {time}, NULL)"

    first = cells.limit(1).project(", ".join(["cell", *map(parsed, _DATES)])).fetchall()
    cell, *times = first[0] if first else [None]
    dates = [date for date, time in zip(_DATES, times, strict=False) if time]
    if len(dates) < 2:
        return formats[dates[0]] if dates else []
    one, other = map(parsed, dates[:2])
    ((ones, others, differ),) = cells.aggregate(
        f"count({one}), count({other}), bool_or({one} != {other})"
    ).fetchall()
    if ones == others and differ:
        options = " or ".join(f"--time-format '{date}'" for date in dates[:2])
        raise GraphrecError(
            f"dates such as {cell!r} may have the day first or the month; "
            f"pass {options}, with the time of day as in ' %H:%M' if there is one"
        )
    return formats[dates[0 if ones >= others else 1]]
