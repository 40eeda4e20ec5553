"""DuckDB's reading of a CSV's layout, pinned down.

Left to itself, DuckDB explains a broken row away with another separator or by skipping all rows
above it. Sniffing leniently and then reading strictly makes that row an error instead.
"""

from contextlib import suppress
from typing import NamedTuple

import duckdb

from graphrec.config import ReadSettings
from graphrec.data.columns import names_its_columns
from graphrec.data.sql import literal, sql_list
from graphrec.errors import GraphrecError

# How R, pandas and databases write a missing value. In quotes, each is ordinary text.
MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "\\N")
MAX_TITLE_ROWS = 8


class _Layout(NamedTuple):
    sep: str
    escape: str
    skip: int
    header: bool
    names: list[str]
    types: list[str]


def dialect(connection: duckdb.DuckDBPyConnection, file: str, settings: ReadSettings) -> str:
    """The options of `read_csv` for a file, given as an SQL literal. Every column is text."""
    layout = _find_layout(connection, file, settings)
    columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in layout.names)
    escape = layout.escape if layout.escape == "\\" else '"'
    return f"""auto_detect = false, columns = {{{columns}}}, sep = {literal(layout.sep)},
        header = {layout.header}, skip = {layout.skip}, quote = '"', escape = {literal(escape)},
        nullstr = {sql_list(MISSING)}, allow_quoted_nulls = false,
        encoding = {literal(settings.encoding)}"""


def _find_layout(
    connection: duckdb.DuckDBPyConnection, file: str, settings: ReadSettings
) -> _Layout:
    given = f"ignore_errors = true, comment = '', encoding = {literal(settings.encoding)}"
    if settings.sep:
        given += ", sep = " + literal(settings.sep.replace("\\t", "\t"))
    if settings.header is not None:
        given += f", header = {settings.header}"

    def sniff(options: str) -> _Layout:
        query = f"""SELECT Delimiter, Escape, SkipRows, HasHeader,
            [each.name FOR each IN Columns], [each.type FOR each IN Columns]
            FROM sniff_csv({file}, {options})"""
        return _Layout(*connection.sql(query).fetchall()[0])

    def header_after(rows: int) -> _Layout | None:
        with suppress(duckdb.InvalidInputException):  # past the end of the file
            layout = sniff(f"{given}, skip = {rows}")
            return layout if names_its_columns(layout.names, settings.columns) else None
        return None

    from_the_top = sniff(given)
    if settings.header is False or names_its_columns(from_the_top.names, settings.columns):
        return from_the_top
    if "\0" in "".join(from_the_top.names):
        raise GraphrecError(f"not {settings.encoding} text; pass --encoding, such as utf-16")
    for layout in filter(None, map(header_after, range(1, MAX_TITLE_ROWS + 1))):
        # The sniffer passes over blank lines, but the reader would take one for the header.
        while closer := header_after(layout.skip + 1):
            layout = closer
        return layout
    by_position = any(str(column).isdigit() for column in settings.columns.values())
    if by_position and settings.header is None and set(from_the_top.types) == {"VARCHAR"}:
        raise GraphrecError(
            f"cannot tell whether the first row ({', '.join(from_the_top.names)}) is a header; "
            "pass --header or --no-header"
        )
    return from_the_top
