"""Parsing pre-joined histories: a column in which each row lists its user's earlier items."""

import re

import duckdb

from graphrec.data.io.sql import literal, sql_list
from graphrec.data.vocabulary import LOST_DIGITS, MISSING, ROUNDED
from graphrec.errors import GraphrecError

LISTED = "\x1f"  # precedes each id when the source column was list-typed
_MARKS = "^|,; [](){}'\"\t\r\n"


_USUAL_PADDING = ("0", "-1", "pad", "<pad>", "[pad]", "__pad__", "padding")


def split_histories(connection: duckdb.DuckDBPyConnection) -> None:
    """Create the table `histories`, with each distinct history `cell`, its `code` and its `ids`.

    Text is split at every separator in `_MARKS` that occurs in no item id of `events`.
    """

    def in_no_item(mark: str) -> bool:
        query = "FROM events WHERE contains(item, ?) LIMIT 1"
        return not connection.execute(query, [mark]).fetchall()

    marks = literal("|".join(map(re.escape, filter(in_no_item, LISTED + _MARKS))))
    text = r"regexp_replace(cell, 'np\.\w+\(', '(', 'g')"  # as numpy prints its scalars
    whole = r"regexp_replace(trim(id), '\.0+$', '')" if in_no_item(".") else "trim(id)"
    connection.execute(f"""
        CREATE TABLE histories AS
        SELECT cell, (row_number() OVER (ORDER BY cell) - 1)::INTEGER AS code, [
            {whole} FOR id IN if(starts_with(cell, {literal(LISTED)}),
                string_split(cell, {literal(LISTED)}), regexp_split_to_array({text}, {marks}))
            IF trim(id) NOT IN {sql_list(MISSING)}
        ] AS ids
        FROM (SELECT DISTINCT coalesce(history, '') AS cell FROM events)
    """)
    rounded = f"""SELECT id FROM (SELECT unnest(ids) AS id FROM histories WHERE cell ILIKE '%e%')
        WHERE id SIMILAR TO '{ROUNDED}' LIMIT 1"""
    if found := connection.sql(rounded).fetchall():
        raise GraphrecError(f"the id {found[0][0]} in a history {LOST_DIGITS}")


def remove_padding(connection: duckdb.DuckDBPyConnection, padding: str | None) -> str:
    """Remove the padding id from `histories`, and return it.

    If `padding` is None it is detected. "" means that there is no padding.
    """
    padding = _find_padding(connection) if padding is None else padding
    if padding:
        kept = f"[id FOR id IN ids IF id != {literal(padding)}]"
        connection.execute(f"UPDATE histories SET ids = {kept}")
    return padding


def _find_padding(connection: duckdb.DuckDBPyConnection) -> str:
    """Detect the padding id, or return "". Raises if an id looks like padding but may be an item.

    Padding is at one end of a history, and either repeats there or makes all lengths equal.
    """
    ((count, is_even),) = connection.sql(
        "SELECT count(*), min(len(ids)) = max(len(ids)) FROM histories WHERE len(ids) > 0"
    ).fetchall()
    ends = connection.sql(f"""
        SELECT id, count(*) FILTER (id = beside) AS doubled, lower(id) IN {sql_list(_USUAL_PADDING)}
        FROM (
            SELECT ids[1] AS id, ids[2] AS beside FROM histories WHERE len(ids) > 1
            UNION ALL SELECT ids[-1], ids[-2] FROM histories WHERE len(ids) > 1
        )
        GROUP BY id ORDER BY 3 DESC, doubled DESC, id LIMIT {len(_USUAL_PADDING) + 1}
    """).fetchall()
    for id, doubled, is_usual in ends:
        is_item = connection.execute("FROM events WHERE item = ? LIMIT 1", [id]).fetchall()
        if is_usual and not is_item and (doubled or is_even):
            return id
        if doubled > count / 5 and (is_usual or (is_even and count >= 20)):
            raise GraphrecError(
                f"the histories look padded with {id!r}; --set read.padding={id} takes it out, "
                "and --set read.padding= keeps it as an item"
            )
    return ""
