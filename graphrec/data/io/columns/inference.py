"""Inferring the roles of columns that do not have one of the usual names."""

import re
from collections.abc import Mapping, Sequence

from graphrec.config import Role
from graphrec.data.event_types import USUAL_WEIGHTS, type_key
from graphrec.data.io.columns.dates import (
    holds_dates,
    holds_dates_as_numbers,
    holds_times_of_day,
    may_hold_times,
)
from graphrec.data.roles import listing, plain
from graphrec.errors import GraphrecError

Sample = Mapping[str, Sequence[str]]  # the first cells of each column

_OF_USER_OR_ITEM = re.compile(
    "birth|^dob$|signup|regist|joined|joindate|since|release|publi|launch|upload|expir|^version"
)
_CODE = re.compile("(id|no|nr|num|number|code|phone|mobile|key|hash|isbn|ean|upc|sku)$")
_QUANTITY = re.compile("quantit|qty|units|menge|anzahl|cantidad|aantal|amount")
_OF_STOCK = re.compile("pack|stock|avail|onhand|^min|^max|discount|tax")
_ORDER = re.compile(
    "(order|invoice|basket|transaction|receipt|booking|event|session)(id|no|nr|num|number)?"
)


def time_column(sample: Sample, must_be_sure: bool = True) -> str | None:
    """Return the only column of dates, or None.

    With `must_be_sure`, several such columns, or numbers that may be times, are an error.
    """
    names = [name for name in sample if not _OF_USER_OR_ITEM.search(plain(name))]
    dates = [
        name
        for name in names
        if holds_dates(sample[name])
        or (re.search("dat|day|^dt$|^ds$", plain(name)) and holds_dates_as_numbers(sample[name]))
    ]
    others = [name for name in names if name not in dates and not _CODE.search(plain(name))]
    numbers = [name for name in others if may_hold_times(sample[name])]
    if must_be_sure and (numbers or len(dates) > 1):
        found = [*dates, *numbers]
        raise GraphrecError(
            f"the time may be in {listing(found)}; name it, as in --columns time={found[0]}, "
            "or keep the file's order with --columns time="
        )
    return dates[0] if len(dates) == 1 else None


def time_of_day_column(sample: Sample) -> str | None:
    """Return the only column of clock times, such as 14:30, or None. Durations are skipped."""
    named = [name for name in sample if re.search("time|hour|zeit|heure|hora", plain(name))]
    clocks = [name for name in named if holds_times_of_day(sample[name])]
    lengths = re.compile("watch|play|dwell|view|spent|duration|elapsed")
    clocks = [name for name in clocks if not lengths.search(plain(name))]
    return clocks[0] if len(clocks) == 1 else None


def finer_time_column(days: Sequence[str], sample: Sample) -> str | None:
    """If `days` are whole dates, find a column with the times of day, alone or with the dates."""
    if not holds_dates(days) or any(":" in day and "00:00:00" not in day for day in days):
        return None
    for name, cells in sample.items():
        if [cell[:10] for cell in cells if ":" in cell] == [day[:10] for day in days]:
            return name
    return time_of_day_column(sample)


def order_columns(names: Sequence[str]) -> list[str]:
    """The columns that say which order, session or event a row belongs to."""
    return sorted((name for name in names if _ORDER.fullmatch(plain(name))), key=plain)


def type_column(sample: Sample) -> str | None:
    """Find a column that mostly holds known event types, of at least two different weights."""
    for name, cells in sample.items():
        known = [key for key in map(type_key, cells) if key in USUAL_WEIGHTS]
        if 2 * len(known) > len(cells) and len({USUAL_WEIGHTS[key] for key in known}) > 1:
            return name
    return None


def quantity_column(names: Sequence[str], roles: Mapping[Role, str]) -> str | None:
    """Find, by name, a column of quantities, in which a negative number would be a return."""
    free = [n for n in names if n not in roles.values() and not _OF_STOCK.search(plain(n))]
    found = [name for name in free if _QUANTITY.search(plain(name))]
    return min(found, key=lambda name: ("amount" in plain(name), len(name)), default=None)
