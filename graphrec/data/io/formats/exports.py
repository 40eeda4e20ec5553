"""Exports that are recognised by their column names, such as Google Analytics 4 and Diginetica."""

from typing import Any

from duckdb import DuckDBPyRelation

from graphrec.config import Role
from graphrec.data.io.sql import identifier
from graphrec.data.roles import plain

Reshaped = tuple[DuckDBPyRelation, dict[Role, Any]]

PERSONALIZE = {"user": "USER_ID", "item": "ITEM_ID", "time": "TIMESTAMP", "type": "EVENT_TYPE"}
_GA4_ITEMS = """'[{"item_id": "VARCHAR", "quantity": "VARCHAR"}]'"""


def reshaped(rows: DuckDBPyRelation) -> Reshaped:
    """Reshape a known export to one event a row, and say which columns hold the user, time or type.

    Any other table is returned unchanged, with no roles.
    """
    names = {plain(name): name for name in rows.columns}
    if names.keys() >= {"sessionid", "itemid", "timeframe", "eventdate"}:
        return _diginetica(rows, names)
    if names.keys() >= {"userpseudoid", "eventname"}:
        return _google_analytics(rows, names)
    return rows, {}


def _diginetica(rows: DuckDBPyRelation, names: dict[str, str]) -> Reshaped:
    """Use sessions as users, since most user ids are missing, and build a time from two columns.

    Diginetica gives an event's date, and its milliseconds since the session began.
    """
    day, offset = names["eventdate"], names["timeframe"]
    time = f"epoch({identifier(day)}::DATE) + {identifier(offset)}::DOUBLE / 1000"
    rows = rows.project(f"*, {time} AS {identifier(clock := f'{day} + {offset}')}")
    return rows, {"user": names["sessionid"], "time": clock}


def _google_analytics(rows: DuckDBPyRelation, names: dict[str, str]) -> Reshaped:
    """Use `user_pseudo_id` as the user, and give each of an event's items its own row.

    GA4 has a `user_id` only after a login, and lists an event's items in one cell.
    """
    roles: dict[Role, Any] = {"user": names["userpseudoid"], "type": names["eventname"]}
    if "items" in names and not names.keys() & {"itemid", "quantity"}:
        items = identifier(names["items"])
        listed = f"from_json({items}::JSON, {_GA4_ITEMS})"
        each = f"unnest(if(len({listed}) > 0, {listed}, [NULL]), recursive := true)"
        rows, names = rows.project(f"* EXCLUDE ({items}), {each}"), names | {"itemid": "item_id"}
    if name := names.get("itemid") or names.get("itemsitemid"):
        item = identifier(name)
        rows = rows.project(f"* REPLACE (if({item}::TEXT = '(not set)', NULL, {item}) AS {item})")
    return rows, roles
