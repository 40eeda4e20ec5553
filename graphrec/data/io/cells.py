"""SQL that turns each role's column into clean values, or fails on the first bad cell."""

import re

import duckdb

from graphrec.config import Role
from graphrec.data.io.columns.dates import SECONDS, SPREADSHEET, SPREADSHEET_DAYS, parsed
from graphrec.data.io.histories import LISTED
from graphrec.data.io.sources import Source
from graphrec.data.io.sql import identifier, literal, sql_list, text_of
from graphrec.data.roles import EVENTS, Schema
from graphrec.data.vocabulary import LOST_DIGITS, MISSING, ROUNDED
from graphrec.errors import GraphrecError
from graphrec.limits import MAX_ID_BYTES

FEATURE = "feature "  # before a feature's name, which could be that of a role
OTHERS = "others"  # a hash of the columns that have no role, which can tell two rows apart
NO_BREAK = "\xa0"
_EXACT_BELOW = {"FLOAT": 2**24, "DOUBLE": 2**53}
_NO_TIME = -1e12  # for a date such as 0000-00-00, which is left out with the other false times
_DAYS_TO_1970 = 25_569  # as spreadsheets count them
_NUMBER = '"graphrec time"'  # the time's cell, if that is a number

Parsed = tuple[str, str]  # SQL that is NULL for a bad cell, and what the cell should have been


def cleaned(source: Source, schema: Schema, time_format: str | None) -> duckdb.DuckDBPyRelation:
    """Return the source's rows with a parsed column for each role and each feature.

    Columns for the quantity, the order and `OTHERS` are added where they apply. The relation is
    lazy, so a bad cell raises only when it is run.
    """
    text = {role: _text(source, name) for role, name in source.columns.items()}
    # DuckDB would work these out again in each CASE that uses them.
    ids = {role: identifier(f"graphrec {role}") for role in schema.ids}
    shared = [f"{_id(source, role, schema)} AS {name}" for role, name in ids.items()]
    if time := source.columns.get("time"):
        is_direct = re.search("INT|DOUBLE|VARCHAR", source.types[time]) and not source.day
        cell = identifier(time) if is_direct else time_text(source)  # a cast skips spaces
        shared.append(f"try_cast({cell} AS DOUBLE) AS {_NUMBER}")
    rows = source.rows.project(", ".join(["*", *shared]))
    if source.is_text and not schema.verbatim:
        # Files joined end to end repeat their header.
        is_header = " AND ".join(f"{ids[role]} = {literal(source.columns[role])}" for role in ids)
        ids[schema.ids[0]] = f"if({is_header}, NULL, {ids[schema.ids[0]]})"
    selected, has_ids = dict(ids), " AND ".join(f"{each} IS NOT NULL" for each in ids.values())

    where = " || ', ' || ".join(f"'{role} ' || {each}" for role, each in ids.items())
    where = f"' (' || {where} || ')'"
    for role in (role for role in schema.extras if role in text):
        if role == "history" and source.types[source.columns[role]].endswith("]"):
            lists = identifier(source.columns[role])
            each = f"[{literal(LISTED)} || id FOR id IN {lists}::VARCHAR[]]"
            selected[role] = f"array_to_string({each}, '')"
            continue
        if role in ("title", "type", "history"):
            selected[role] = f"nullif({text[role]}, '')"
            continue
        parse = _amount if (role, schema) == ("weight", EVENTS) else _PARSERS.get(role)
        value, expected = parse(text[role]) if parse else _time(source, time_format)
        cell = f"'''' || coalesce({text[role]}, '')"
        column = literal(f"' in column {source.columns[role]!r}")
        advice = literal(f" is not {expected}; --columns {role}= ignores the column")
        # A row without ids is left out, whatever else it holds.
        selected[role] = f"""CASE WHEN {has_ids}
            THEN coalesce({value}, error({cell} || {column} || {where} || {advice})) END"""
    features = {FEATURE + name: _feature(source, name) for name in source.features}
    named = [*selected.items(), *features.items()]
    if source.quantity:
        named.append(("quantity", _number(_text(source, source.quantity))))
    if source.order_columns:
        named.append(("order", _hash_of(source, source.order_columns)))
    if time and (others := [*source.unused, *filter(None, [source.columns.get("history")])]):
        named.append((OTHERS, f"(hash({', '.join(map(identifier, others))}) >> 32)::UINTEGER"))
    return rows.project(", ".join(f"{value} AS {identifier(name)}" for name, value in named))


def _hash_of(source: Source, names: list[str]) -> str:
    """Return SQL for a 32-bit hash of the columns' text, so that a CSV and a dataframe agree."""
    texts = ", ".join(_text(source, name) for name in names)
    return f"(md5_number_lower(concat_ws(chr(31), {texts})) >> 32)::UINTEGER"


def _id(source: Source, role: Role, schema: Schema) -> str:
    """Return SQL for an id as text, or NULL. A nested, rounded or overlong id is an error."""
    name = source.columns[role]
    column, type, text = identifier(name), source.types[name], _text(source, name)
    nested = f"column {name!r} holds lists or objects; give each event a row, or a JSON record"
    if type.endswith("]") or type.startswith(("STRUCT", "MAP")):
        raise GraphrecError(nested)
    rounded = f"error('the id ' || {text} || {literal(f' in column {name!r} {LOST_DIGITS}')})"
    if type in _EXACT_BELOW:
        is_rounded = f"isfinite({column}) AND abs({column}) >= {_EXACT_BELOW[type]}"
        return f"CASE WHEN {is_rounded} THEN {rounded} ELSE {text} END"
    if type not in ("VARCHAR", "JSON") and not type.startswith("ENUM"):
        return f"nullif({text}, '')"
    raw = f"{column}::VARCHAR"
    are_whole = source.first_rows.aggregate(rf"bool_and({text} SIMILAR TO '(-?\d+(\.0+)?)?')")
    whole = text
    if not schema.verbatim and are_whole.fetchall() == [(True,)]:
        # pandas saves 17 as 17.0 in a column with gaps, and warehouses as 17.000000000.
        without_zeros = rf"regexp_replace({text}, '^(-?\d+)\.0+$', '\1')"
        whole = f"if(contains({raw}, '.'), {without_zeros}, {text})"
    message = literal(f"an id in column {name!r} is over {MAX_ID_BYTES:,} bytes: ")
    is_nested = f"prefix({column}, '[') OR prefix({column}, '{{')" if type == "JSON" else "false"
    return f"""CASE WHEN {is_nested} THEN error({literal(nested)})
        WHEN strlen({raw}) > {MAX_ID_BYTES} THEN error({message} || left({raw}, 40))
        WHEN substr({raw}, 2, 1) IN ('.', ',', 'e', 'E') AND {text} SIMILAR TO '{ROUNDED}'
            THEN {rounded}
        ELSE nullif({whole}, '') END"""


def _feature(source: Source, name: str) -> str:
    text = _text(source, name)
    return f"CASE WHEN {text} NOT IN {sql_list([*MISSING, '[]'])} THEN {text} END"


def _text(source: Source, name: str) -> str:
    return text_of(name, source.types[name])


def time_text(source: Source) -> str:
    """Return SQL for the time as text, joining the date to a time of day if they are apart."""
    text = _text(source, source.columns["time"])
    if not source.day:
        return text
    date = _text(source, source.day)
    return rf"""CASE WHEN regexp_matches({text}, '^\d\d?:\d\d') THEN {date} || ' ' || {text}
        WHEN {date} SIMILAR TO '\d{{5}}' AND {text} SIMILAR TO '0([.,]\d+)?'
        THEN {date} || {text}[2:]
        ELSE {text} END"""


def _time(source: Source, time_format: str | None) -> Parsed:
    """Return SQL that parses the time into seconds, and a description of a valid cell."""
    name, text = source.columns["time"], time_text(source)
    if source.types[name].startswith(("TIMESTAMP", "DATE")):
        cell = identifier(name)
        return f"if(isinf({cell}), {_NO_TIME}, epoch({cell}))", "a time"
    # Without the check on the year, DuckDB reads 01/02/24 as a day in the year 1.
    is_iso = rf"regexp_matches({text}, '^\d{{4}}\D')"
    iso = f"coalesce(epoch(try_cast({text} AS TIMESTAMPTZ)), epoch({parsed(text, '%Y-%m-%d')}))"
    iso = f"coalesce({iso}, if(prefix({text}, '0000-00-00'), {_NO_TIME}, NULL))"
    if time_format and time_format not in (SECONDS, SPREADSHEET):
        otherwise = "NULL" if time_format.lower().startswith("%y") else f"if({is_iso}, {iso}, NULL)"
        value = f"coalesce(epoch({parsed(text, time_format)}), {otherwise})"
        return value, f"a time like {time_format}"
    number = _NUMBER
    # A Unix time past the year 5000 is really in milli-, micro- or nanoseconds.
    value = f"""CASE WHEN abs({number}) < 1e11 THEN {number}
        WHEN abs({number}) < 1e14 THEN {number} / 1e3
        WHEN abs({number}) < 1e17 THEN {number} / 1e6
        WHEN isfinite({number}) THEN round({number} / 1e3) / 1e6 WHEN {is_iso} THEN {iso} END"""
    if time_format == SPREADSHEET:
        days = f"try_cast(replace({text}, ',', '.') AS DOUBLE)"
        value = f"if({days} < 1e6, round(({days} - {_DAYS_TO_1970}) * 86400), {value})"
    elif time_format is None:  # among real times, a stray day would land in 1970
        low, high = SPREADSHEET_DAYS
        value = f"if({number} BETWEEN {low} AND {high}, NULL, {value})"
    expected = "a Unix time or an ISO date; see --time-format, such as '%d/%m/%Y' or spreadsheet"
    return value, expected


def _rating(text: str) -> Parsed:
    absent = f"CASE WHEN coalesce({text}, '') IN {sql_list(MISSING)} THEN 'NaN'::FLOAT END"
    number = f"try_cast(replace({text}, ',', '.') AS FLOAT)"
    return f"coalesce({number}, {absent}, try_cast({text} AS BOOLEAN)::FLOAT)", "a number"


def _label(text: str) -> Parsed:
    number = f"CASE try_cast({text} AS DOUBLE) WHEN 0 THEN false WHEN 1 THEN true END"
    return f"coalesce({number}, try_cast({text} AS BOOLEAN))", "0 or 1"


def _number(text: str) -> str:
    """Return SQL that parses a finite number, or gives NULL.

    It accepts 1,250.5 and 1.250,5, and the accounting negatives (3) and 3-.
    """
    unspaced = f"translate({text}, '− {NO_BREAK}', '-')"
    signed = rf"regexp_replace({unspaced}, '^\((.*)\)$|^(.*)-$', '-\1\2')"
    commas_group = rf"{signed} SIMILAR TO '-?[1-9]\d{{0,2}}(,\d{{3}})+(\.\d+)?'"
    normalised = f"""if({commas_group}, replace({signed}, ',', ''),
        if(contains({text}, ','), replace(replace({signed}, '.', ''), ',', '.'), {signed}))"""
    number = f"coalesce(try_cast({text} AS FLOAT), try_cast({normalised} AS FLOAT))"
    return f"nullif(nullif({number}, 'inf'), '-inf')"


def _amount(text: str) -> Parsed:
    """Parse an event's weight, which may be missing, or negative for a return."""
    absent = f"CASE WHEN coalesce({text}, '') IN {sql_list(MISSING)} THEN 'NaN'::FLOAT END"
    return f"coalesce({absent}, {_number(text)})", "a number"


def _weight(text: str) -> Parsed:
    """Parse an edge's weight, which must be present and not negative."""
    number = _number(text)
    return f"CASE WHEN isfinite({number}) AND {number} >= 0 THEN {number} END", "a number from 0 up"


_PARSERS = {"rating": _rating, "label": _label, "weight": _weight}
