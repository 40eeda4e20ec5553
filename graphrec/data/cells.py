"""SQL that turns each role's column into clean values, or fails on the first bad cell."""

from graphrec.data.dialect import MISSING
from graphrec.data.sources import Source
from graphrec.data.sql import identifier, literal, sql_list


def as_sql(source: Source, time_format: str | None) -> str:
    """A select list with one column named for each of the source's roles."""
    types = dict(zip(source.rows.columns, map(str, source.rows.types), strict=True))
    text = {role: _text(identifier(name), types[name]) for role, name in source.columns.items()}
    user, item = (f"nullif({text[role]}, '')" for role in ("user", "item"))
    if source.format in ("csv", "tsv"):  # files joined end to end repeat their header
        names = ", ".join(literal(source.columns[role]) for role in ("user", "item"))
        user = f"CASE WHEN ({user}, {item}) IS DISTINCT FROM ({names}) THEN {user} END"
    selected = [f'{user} AS "user"', f"{item} AS item"]

    def add(role: str, value: str, expected: str) -> None:
        cell = f"coalesce({text[role]}, '')"  # type: ignore[index]
        column = literal(f"' in column {source.columns[role]!r}")  # type: ignore[index]
        where = f"""' (user ' || {user} || ', item ' || {item} || ')'"""
        complaint = (
            f"error('''' || {cell} || {column} || {where} || {literal(' is not ' + expected)})"
        )
        # A row without ids is no event, whatever else it holds.
        is_event = f"{user} IS NOT NULL AND {item} IS NOT NULL"
        selected.append(f"CASE WHEN {is_event} THEN coalesce({value}, {complaint}) END AS {role}")

    if "time" in text:
        name = source.columns["time"]
        if types[name].startswith(("TIMESTAMP", "DATE")):
            add("time", f"epoch({identifier(name)})", "a time")
        elif time_format:
            parsed = f"try_strptime({text['time']}, {literal(time_format)})"
            add("time", f"epoch({parsed})", f"a time like {time_format}")
        else:
            hint = (
                "a Unix time or an ISO date; give its layout, as in --time-format '%d/%m/%Y %H:%M'"
            )
            add("time", _time(text["time"]), hint)
    if "rating" in text:
        absent = (
            f"CASE WHEN coalesce({text['rating']}, '') IN {sql_list(MISSING)} THEN 'NaN'::FLOAT END"
        )
        number = f"try_cast(replace({text['rating']}, ',', '.') AS FLOAT)"
        add("rating", f"coalesce({number}, {absent})", "a number; --columns rating= ignores it")
    if "label" in text:
        number = f"CASE try_cast({text['label']} AS DOUBLE) WHEN 0 THEN false WHEN 1 THEN true END"
        flag = f"coalesce({number}, try_cast({text['label']} AS BOOLEAN))"
        add("label", flag, "0 or 1; --columns label= ignores it")
    return ", ".join(selected)


def _text(column: str, type: str) -> str:
    if type in ("FLOAT", "DOUBLE"):
        # pandas turns whole numbers into floats as soon as one is missing.
        return (
            f"CASE WHEN NOT isnan({column}) THEN regexp_replace({column}::VARCHAR, '\\.0$', '') END"
        )
    if type == "JSON":
        return f"trim({column} ->> '$')"
    return f"trim({column}::VARCHAR)"


def _time(text: str) -> str:
    number = f"try_cast({text} AS DOUBLE)"
    # Without the check on the year, DuckDB reads 01/02/24 as a day in the year 1.
    iso = f"regexp_matches({text}, '^\\d{{4}}\\D')"
    return f"""CASE WHEN isfinite({number}) THEN {number}
        WHEN {iso} THEN epoch(try_cast({text} AS TIMESTAMPTZ)) END"""
