"""Pre-joined histories, from the text of their cells."""

import re

import duckdb

from graphrec.data.sql import literal, sql_list
from graphrec.data.vocabulary import MISSING

LISTED = "\x1f"  # before each id of a cell that was a real list
_MARKS = "^|,; [](){}'\"\t\r\n"


def split_histories(connection: duckdb.DuckDBPyConnection) -> None:
    """Make the table `histories` of the distinct cells in `events`, each with its `ids`.

    Text is cut at any mark that is in no row's item.
    """

    def in_no_item(mark: str) -> bool:
        return not connection.execute(
            "FROM events WHERE contains(item, ?) LIMIT 1", [mark]
        ).fetchall()

    marks = literal("|".join(map(re.escape, filter(in_no_item, LISTED + _MARKS))))
    text = r"regexp_replace(cell, 'np\.\w+\(', '(', 'g')"  # as numpy prints its scalars
    whole = r"regexp_replace(trim(id), '\.0$', '')" if in_no_item(".") else "trim(id)"
    connection.execute(f"""
        CREATE TABLE histories AS
        SELECT cell, (row_number() OVER (ORDER BY cell) - 1)::INTEGER AS code, [
            {whole} FOR id IN if(starts_with(cell, {literal(LISTED)}),
                string_split(cell, {literal(LISTED)}), regexp_split_to_array({text}, {marks}))
            IF trim(id) NOT IN {sql_list(MISSING)}
        ] AS ids
        FROM (SELECT DISTINCT coalesce(history, '') AS cell FROM events)
    """)
