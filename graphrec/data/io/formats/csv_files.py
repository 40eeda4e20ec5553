"""Detecting a CSV file's separator, header and title rows, and then reading it strictly.

With automatic detection, DuckDB copes with a broken row by choosing another separator or by
skipping all the rows above it. Sniffing leniently and then reading strictly makes it an error.
"""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import duckdb

from graphrec.config import ReadSettings
from graphrec.data.io.formats.decoding import Text
from graphrec.data.io.sql import file_literal, identifier, literal, sql_list
from graphrec.data.roles import Schema, is_header
from graphrec.data.vocabulary import MISSING
from graphrec.errors import GraphrecError

MAX_TITLE_ROWS = 8
_BUFFER_BYTES = 1 << 22  # with the usual 32 MB, threads share a middling file unevenly
_NUMBER_AS_NAME = r"[-+.\d]+([eE][-+]?\d+)?(_\d+)?"  # DuckDB numbers a repeated name
QUOTE_ADVICE = "--set read.quoted=false reads quotes as text"


class _Layout(NamedTuple):
    sep: str
    skip: int
    header: bool
    names: list[str]
    types: list[str]


def read_csv(
    connection: duckdb.DuckDBPyConnection,
    text: Text,
    settings: ReadSettings,
    schema: Schema,
    names: Sequence[str] = (),
) -> duckdb.DuckDBPyRelation:
    """Read every column as text. The columns are called `names`, unless the file has a header."""
    layout = _find_layout(connection, text, settings, schema)
    if names and not is_header(layout.names, {}, schema):
        if len(layout.names) != len(names):
            raise GraphrecError(f"it has {len(layout.names)} columns, and not {', '.join(names)}")
        layout = layout._replace(names=list(names), header=bool(settings.header))
    columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in layout.names)
    quote = "" if settings.quoted is False else '"'
    escape = quote and _escape(text, layout)
    missing, cells = [""] if schema.verbatim else list(MISSING), "*"
    if escape == "\\" and not schema.verbatim:  # DuckDB takes no escape in a missing value
        missing.remove("\\N")
        cells = r"nullif(COLUMNS(*), '\N') AS '\0'"
    return connection.sql(f"""
        SELECT {cells}
        FROM read_csv({file_literal(text.path)}, auto_detect = false, columns = {{{columns}}},
            sep = {literal(layout.sep)}, quote = {literal(quote)}, escape = {literal(escape)},
            header = {layout.header}, skip = {layout.skip}, hive_partitioning = false,
            nullstr = {sql_list(missing)}, allow_quoted_nulls = false,
            buffer_size = {_BUFFER_BYTES})
        WHERE {"true" if settings.quoted is not None else _no_rows_swallowed(layout)}
    """)


def _escape(text: Text, layout: _Layout) -> str:
    """Detect how quotes inside a cell are escaped: by another quote, or by Spark's backslash."""

    def whole_rows(escape: str | None) -> int:
        count = 0
        for line in text.backslash_lines:
            with suppress(csv.Error):
                cells = csv.reader([line], delimiter=layout.sep[0], escapechar=escape, strict=True)
                count += len(next(cells)) == len(layout.names)
        return count

    return "\\" if whole_rows("\\") > whole_rows(None) else '"'


def _no_rows_swallowed(layout: _Layout) -> str:
    """Return a SQL condition that raises an error if a cell seems to contain whole rows.

    Two stray quotes are valid CSV, and turn all the rows between them into one cell.
    """
    sep, cells = re.escape(layout.sep[0]), len(layout.names)
    row = rf"\n([^\n{sep}]*{re.escape(layout.sep)}){{{min(cells - 1, 300)}}}[^\n{sep}]*"
    three_rows = f"({row}){{3}}"
    message = f"a quoted cell seems to hold other rows; {QUOTE_ADVICE}, and =true trusts them: "
    return " AND ".join(
        f"""if(contains({cell}, chr(10)) AND regexp_matches({cell}, {literal(three_rows)}),
            error({literal(message)} || {cell}[:60]), true)"""
        for cell in map(identifier, layout.names)
    )


def _find_layout(
    connection: duckdb.DuckDBPyConnection, text: Text, settings: ReadSettings, schema: Schema
) -> _Layout:
    """Detect the separator, the header, and how many title or comment rows to skip."""
    given = {"ignore_errors": "true", "comment": "''", "hive_partitioning": "false"}
    if sep := settings.sep or ("\t" if settings.format == "tsv" else None):
        given["sep"] = literal(sep.replace("\\t", "\t"))
    if settings.header is not None:
        given["header"] = str(settings.header)
    if settings.quoted is False:
        given["quote"] = "''"

    def sniff(**changes: object) -> _Layout:
        options = ", ".join(f"{name} = {value}" for name, value in (given | changes).items())
        query = f"""SELECT Delimiter, SkipRows, HasHeader,
            [each.name FOR each IN Columns], [each.type FOR each IN Columns]
            FROM sniff_csv({file_literal(text.path)}, {options})"""
        return _Layout(*connection.sql(query).fetchall()[0])

    def header_after(rows: int) -> _Layout | None:
        with suppress(duckdb.InvalidInputException):  # past the end of the file
            layout = sniff(skip=rows)
            return layout if is_header(layout.names, settings.columns, schema) else None
        return None

    if schema.positional:  # edge lists come with comments on top, and often with spaces
        if comments := re.match(r"([#%]+( .*)?\n)+", text.start):
            given["skip"] = str(comments[0].count("\n"))
        if len(sniff().names) == 1:
            given.setdefault("sep", "' '")
    top = sniff()
    if settings.header is False or is_header(top.names, settings.columns, schema):
        return top
    titles = range(top.skip + 1, top.skip + 1 + MAX_TITLE_ROWS)
    for layout in filter(None, map(header_after, titles)):
        # The sniffer passes over blank lines, but the reader would take one for the header.
        while closer := header_after(layout.skip + 1):
            layout = closer
        return layout

    by_position = schema.positional or any(str(c).isdigit() for c in settings.columns.values())
    if by_position and top.header and settings.header is None:
        if schema.lookup or any(re.fullmatch(_NUMBER_AS_NAME, name) for name in top.names):
            return sniff(header=False)
        if set(top.types) == {"VARCHAR"}:
            raise GraphrecError(
                f"cannot tell whether the first row ({', '.join(top.names)}) is a header; "
                "pass --header or --no-header"
            )
    return top
