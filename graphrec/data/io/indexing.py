"""Converting the DuckDB table `events` to `Events`, with ids numbered and rows sorted.

DuckDB numbers the ids, in bounded memory. Its sort would need several times the result's size, so
the rows are grouped by user here, with a counting sort.
"""

import duckdb
import numpy as np
import pyarrow as pa

from graphrec.data.event_types import RETURN, positive_weights
from graphrec.data.events import Events
from graphrec.data.io.cells import FEATURE, OTHERS
from graphrec.data.io.labels import weight_sql
from graphrec.data.io.sql import identifier, sql_list
from graphrec.data.origin import Origin
from graphrec.data.ragged import Ragged, grouped
from graphrec.data.vocabulary import UNKNOWN, Vocabulary
from graphrec.jit import kernel

_ROWS_PER_BATCH = 1 << 20


def indexed(
    connection: duckdb.DuckDBPyConnection,
    origin: Origin,
    label: str,
    amount: str | None,
    features: list[str],
) -> tuple[Events, np.ndarray | None, np.ndarray]:
    """Build `Events` from the table `events`, and close the connection.

    Ids are numbered in text order, so their indices do not depend on the order of the rows. `label`
    and `amount` are SQL expressions.

    Returns:
        The events, and two [rows] arrays for finding duplicates: the hash of each row's unused
        columns (None if there are none), and its row number over all the files.
    """
    is_joined, types = "history" in origin.columns, origin.type_weights
    users = _numbered(connection, "user")
    items = _numbered(connection, "item", "UNION SELECT unnest(ids) FROM histories" * is_joined)

    numbers: dict[str, str] = {role: role for role in ("time", "rating") if role in origin.columns}
    if connection.sql(f"FROM events WHERE NOT {label} LIMIT 1").fetchall():
        numbers["label"] = label
    if types:
        numbers["type"] = f"(list_position({sql_list(types)}, type) - 1)::TINYINT"
    if len(positive_weights(types)) > 1:
        numbers["weight"] = f"if({label}, abs({weight_sql(types)}), 1)"
    if RETURN in types.values():
        returned = f"-coalesce(abs(nullif(nullif({amount or 'NULL'}, 'NaN'), 0)), 'inf'::FLOAT)"
        amount = f"if({weight_sql(types)} = {RETURN}, {returned}, {amount or 'NULL'})"
    if amount:
        numbers["amount"] = f"coalesce({amount}, 'NaN')::FLOAT"
    for name in {"order", OTHERS} & {*connection.table("events").columns}:
        numbers[name] = f"coalesce({identifier(name)}, 0)"
    numbers |= {"history": "histories.code"} if is_joined else {}
    # Where times do not tell, a longer pre-joined history is a later one; then the file decides.
    ties = {
        "first_seen": "min(events.rowid) OVER (PARTITION BY users.code, histories.code)",
        "length": "len(histories.ids)",
    }
    columns = _in_file_order(
        connection,
        {"user": "users.code", "item": "items.code", **numbers, **(ties if is_joined else {})},
        f"""events JOIN users ON "user" = users.id JOIN items ON item = items.id
        {"JOIN histories ON coalesce(history, '') = histories.cell" * is_joined}""",
    )
    texts = None
    if features:
        listed = ", ".join(identifier(FEATURE + name) for name in features)
        found = connection.sql(f"SELECT {listed} FROM events ORDER BY rowid").to_arrow_table()
        texts = pa.table([each.cast(pa.large_string()) for each in found.columns], features)
    lists = is_joined and connection.sql("SELECT ids FROM histories ORDER BY code").to_arrow_table()
    connection.close()  # its memory is needed now

    present = columns["user"] != UNKNOWN
    by_user = grouped(columns.pop("user"), len(users))
    order, offsets = by_user.values, by_user.offsets
    for key in (key for key in (*ties, "time") if key in columns):
        _sort_each(order, offsets, columns[key])
    sequences = Ragged(columns.pop("item")[order], offsets)
    fields = {name: columns.pop(name)[order] for name in numbers}
    texts = None if texts is None else texts.take((np.cumsum(present) - 1)[order])
    histories = None if lists is False else items.encode_lists(lists["ids"])
    others = fields.pop(OTHERS, None)
    events = Events(users, items, sequences, histories=histories, columns=texts)
    return events.with_arrays(fields), others, order


def _numbered(connection: duckdb.DuckDBPyConnection, role: str, others: str = "") -> Vocabulary:
    """Create the table `users` or `items`, of `id` and `code`, and return its vocabulary.

    `others` is a SQL UNION clause that adds more ids.
    """
    connection.execute(f"""
        CREATE TABLE {role}s AS
        SELECT id, (row_number() OVER (ORDER BY id) - 1)::INTEGER AS code
        FROM (SELECT DISTINCT "{role}" AS id FROM events {others})
    """)
    table = connection.sql(f"SELECT id FROM {role}s ORDER BY code").to_arrow_table()
    return Vocabulary(table["id"])


def _in_file_order(
    connection: duckdb.DuckDBPyConnection, selected: dict[str, str], tables: str
) -> dict[str, np.ndarray]:
    """Fetch the `selected` SQL expressions as arrays indexed by the rowid in `events`.

    The join returns its rows in any order. A row that was deleted has the user `UNKNOWN`.
    """
    ((size,),) = connection.sql("SELECT max(rowid) + 1 FROM events").fetchall()
    columns = {"user": np.full(size, UNKNOWN, np.int32)}
    query = f"SELECT events.rowid, {', '.join(selected.values())} FROM {tables}"
    for batch in connection.sql(query).to_arrow_reader(_ROWS_PER_BATCH):
        rows, *arrays = (each.to_numpy(zero_copy_only=False) for each in batch.columns)
        for name, values in zip(selected, arrays, strict=True):
            if name not in columns:
                columns[name] = np.empty(size, values.dtype)
            columns[name][rows] = values
    return columns


@kernel
def _sort_each(order: np.ndarray, offsets: np.ndarray, keys: np.ndarray) -> None:
    """Stably sort each user's slice of `order` by `keys`, in place, skipping sorted slices."""
    for owner in range(len(offsets) - 1):
        rows = order[offsets[owner] : offsets[owner + 1]]
        for position in range(1, len(rows)):
            if keys[rows[position]] < keys[rows[position - 1]]:
                for slot, row in enumerate(rows[np.argsort(keys[rows], kind="mergesort")]):
                    rows[slot] = row
                break
