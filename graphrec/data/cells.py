"""SQL that turns each role's column into clean values, or fails on the first bad cell."""

import re

import duckdb

from graphrec.config import Role
from graphrec.data.columns import Schema, plain
from graphrec.data.dates import SECONDS, SPREADSHEET, SPREADSHEET_DAYS, parsed
from graphrec.data.joined import LISTED
from graphrec.data.sources import Source
from graphrec.data.sql import identifier, literal, sql_list
from graphrec.data.vocabulary import MISSING
from graphrec.errors import GraphrecError
from graphrec.limits import MAX_ID_BYTES

FEATURE = "feature "  # before a feature's name, which could be that of a role
_DAYS_TO_1970 = 25_569  # as spreadsheets count them
_NUMBER = '"graphrec time"'  # the time's cell, if that is a number

Parsed = tuple[str, str]  # SQL that is NULL for a bad cell, and what the cell should have been


def cleaned(source: Source, schema: Schema, time_format: str | None) -> duckdb.DuckDBPyRelation:
    """With a column for each of the source's roles and features."""
    text = {role: _text(source, name) for role, name in source.columns.items()}
    # DuckDB would work these out again in each CASE that uses them.
    ids = {role: identifier(f"graphrec {role}") for role in schema.ids}
    shared = [f"{_id(source, role, schema)} AS {name}" for role, name in ids.items()]
    if time := source.columns.get("time"):
        is_direct = re.search("INT|DOUBLE|VARCHAR", source.types[time]) and not _day(source)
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
            each = (
                f"[{literal(LISTED)} || id FOR id IN {identifier(source.columns[role])}::VARCHAR[]]"
            )
            selected[role] = f"array_to_string({each}, '')"
            continue
        if role in ("title", "type", "history"):
            selected[role] = f"nullif({text[role]}, '')"
            continue
        value, expected = (
            _time(source, time_format) if role == "time" else _PARSERS[role](text[role])
        )
        cell = f"'''' || coalesce({text[role]}, '')"
        column = literal(f"' in column {source.columns[role]!r}")
        verdict = literal(f" is not {expected}; --columns {role}= ignores the column")
        # A row without ids is left out, whatever else it holds.
        selected[role] = f"""CASE WHEN {has_ids}
            THEN coalesce({value}, error({cell} || {column} || {where} || {verdict})) END"""
    features = {FEATURE + name: _feature(source, name) for name in source.features}
    named = [*selected.items(), *features.items()]
    return rows.project(", ".join(f"{value} AS {identifier(name)}" for name, value in named))


def _id(source: Source, role: Role, schema: Schema) -> str:
    text = _text(source, source.columns[role])
    are_floats = rf"bool_and({text} SIMILAR TO '(-?\d+(\.0)?)?') AND bool_or({text} LIKE '%.0')"
    first = source.first_rows.aggregate(are_floats)
    if not schema.verbatim and first.fetchall() == [(True,)]:  # as pandas saves a column with gaps
        text = rf"regexp_replace({text}, '^(-?\d+)\.0$', '\1')"
    name = source.columns[role]
    column, type = identifier(name), source.types[name]
    nested = f"column {name!r} holds lists or objects; give each event a row, or a JSON record"
    if type.endswith("]") or type.startswith(("STRUCT", "MAP")):
        raise GraphrecError(nested)
    if type not in ("VARCHAR", "JSON"):
        return f"nullif({text}, '')"
    complaint = literal(f"an id in column {name!r} is over {MAX_ID_BYTES:,} bytes: ")
    is_nested = f"prefix({column}, '[') OR prefix({column}, '{{')" if type == "JSON" else "false"
    return f"""CASE WHEN {is_nested} THEN error({literal(nested)})
        WHEN strlen({column}) > {MAX_ID_BYTES} THEN error({complaint} || left({column}, 40))
        ELSE nullif({text}, '') END"""


def _feature(source: Source, name: str) -> str:
    text = _text(source, name)
    return f"CASE WHEN {text} NOT IN {sql_list([*MISSING, '[]'])} THEN {text} END"


def _text(source: Source, name: str) -> str:
    column, type = identifier(name), source.types[name]
    if type in ("FLOAT", "DOUBLE"):
        # pandas turns whole numbers into floats as soon as one is missing.
        whole = rf"regexp_replace({column}::VARCHAR, '\.0$', '')"
        return f"CASE WHEN NOT isnan({column}) THEN {whole} END"
    if type == "JSON":
        return f"trim({column} ->> '$')"
    return f"trim({column}::VARCHAR)"


def time_text(source: Source) -> str:
    """SQL for the time's cell. A time of day is joined to a column of dates."""
    text = _text(source, source.columns["time"])
    if not (day := _day(source)):
        return text
    date = _text(source, day)
    return rf"""CASE WHEN regexp_matches({text}, '^\d\d?:\d\d') THEN {date} || ' ' || {text}
        WHEN {date} SIMILAR TO '\d{{5}}' AND {text} SIMILAR TO '0([.,]\d+)?'
        THEN {date} || {text}[2:]
        ELSE {text} END"""


def _day(source: Source) -> str | None:
    others = (name for name in source.types if name != source.columns["time"])
    return next((name for name in others if plain(name) == "date"), None)


def _time(source: Source, time_format: str | None) -> Parsed:
    name, text = source.columns["time"], time_text(source)
    if source.types[name].startswith(("TIMESTAMP", "DATE")):
        return f"epoch({identifier(name)})", "a time"
    # Without the check on the year, DuckDB reads 01/02/24 as a day in the year 1.
    is_iso = rf"regexp_matches({text}, '^\d{{4}}\D')"
    iso = f"coalesce(epoch(try_cast({text} AS TIMESTAMPTZ)), epoch({parsed(text, '%Y-%m-%d')}))"
    if time_format and time_format not in (SECONDS, SPREADSHEET):
        otherwise = "NULL" if time_format.lower().startswith("%y") else f"if({is_iso}, {iso}, NULL)"
        return (
            f"coalesce(epoch({parsed(text, time_format)}), {otherwise})",
            f"a time like {time_format}",
        )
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
    return (
        value,
        "a Unix time or an ISO date; see --time-format, such as '%d/%m/%Y' or spreadsheet",
    )


def _rating(text: str) -> Parsed:
    absent = f"CASE WHEN coalesce({text}, '') IN {sql_list(MISSING)} THEN 'NaN'::FLOAT END"
    number = f"try_cast(replace({text}, ',', '.') AS FLOAT)"
    return f"coalesce({number}, {absent}, try_cast({text} AS BOOLEAN)::FLOAT)", "a number"


def _label(text: str) -> Parsed:
    number = f"CASE try_cast({text} AS DOUBLE) WHEN 0 THEN false WHEN 1 THEN true END"
    return f"coalesce({number}, try_cast({text} AS BOOLEAN))", "0 or 1"


def _weight(text: str) -> Parsed:
    number = f"if({text} = '{{}}', 1, try_cast({text} AS FLOAT))"  # networkx writes {} for none
    return f"CASE WHEN isfinite({number}) AND {number} >= 0 THEN {number} END", "a number from 0 up"


_PARSERS = {"rating": _rating, "label": _label, "weight": _weight}
