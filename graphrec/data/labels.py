"""Which rows are positives, and how much each weighs."""

import logging
import re

import duckdb

from graphrec.config import ReadSettings
from graphrec.data.cells import FEATURE
from graphrec.data.columns import plain
from graphrec.data.sources import Source
from graphrec.data.sql import identifier, literal
from graphrec.errors import GraphrecError

logger = logging.getLogger("graphrec")

# 0 makes a real negative, and None leaves the row out.
_USUAL_TYPES: dict[float | None, str] = {
    None: "removefromcart remove",
    0: "impression shown show exposure skip",
    1: "view pv pageview detail click clicked play read",
    2: "cart addtocart fav favorite favourite like wishlist addtowishlist",
    4: "buy purchase order transaction",
}
_NO, _YES = {"0", "-1", "false", "f", "no", "n"}, {"1", "true", "t", "yes", "y"}
_MAX_TYPES = 50
_SAMPLED_ROWS = 10_000  # more than `first_rows`, since a click column may be mostly empty


def label_events(
    connection: duckdb.DuckDBPyConnection, source: Source, settings: ReadSettings
) -> tuple[str, str, dict[str, float | None]]:
    """SQL for a row's label, NULL if it has none; the rule in words; and each type's weight."""
    tests, words, weights = ["true"], [], {}
    if "label" in source.columns:
        tests.append("label")
        words.append(f"{source.columns['label']!r} is 1")
    if (threshold := settings.rating_above) is not None:
        _require(source, "rating", "--rating-above")
        tests.append(f"nullif(rating, 'NaN') > {threshold}::FLOAT")
        words.append(f"{source.columns['rating']!r} is above {threshold:g}")
    if settings.types:
        _require(source, "type", "--types")
    if "type" in source.columns:
        weights = _type_weights(connection, settings)
        tests.append(f"{weight_sql(weights)} > 0")
        words += [f"the weight of {source.columns['type']!r} is above 0"] * (0 in weights.values())
    every = " * ".join(f"({test})::INTEGER" for test in tests)  # unlike AND, it passes NULL on
    return f"({every})::BOOLEAN", " and ".join(words), weights


def weight_sql(weights: dict[str, float | None]) -> str:
    cases = [f"WHEN {literal(name)} THEN {w}" for name, w in weights.items() if w is not None]
    return f"(CASE type {' '.join(cases)} END)::FLOAT" if cases else "NULL::FLOAT"


def check_for_hidden_labels(source: Source, settings: ReadSettings) -> None:
    """A column of 0 and 1 under a name that we do not know may still mark the clicks."""
    if "label" in source.columns or "label" in settings.columns:
        return
    for name in (*source.unused, *source.features):
        values = _some_values(source, name)
        advice = (
            f"--columns label={name} makes it the label, and --columns label= says there is none"
        )
        if re.search("click|clk|label|target|^y$", plain(name)):
            if values and values <= _NO | _YES | set("23456789"):
                raise GraphrecError(f"column {name!r} looks like a click label; {advice}")
        elif name in source.unused and values & _NO and values <= _NO | _YES:
            logger.warning(f"column {name!r} holds only 0 and 1, and is not used; {advice}")


def check_for_twins_of_the_label(
    connection: duckdb.DuckDBPyConnection, source: Source, label: str
) -> None:
    for name in source.features:
        column = identifier(FEATURE + name)
        pairs = connection.sql(
            f"SELECT {column}, {label}, count(*) FROM events GROUP BY ALL LIMIT 3"
        )
        values, labels, counts = zip(*pairs.fetchall(), strict=True)
        if len(values) == len({*values}) == len({*labels}) == 2 and sum(counts) >= 20:
            raise GraphrecError(f"{name!r} says what the label says, so it is no feature")


def _some_values(source: Source, name: str) -> set[str]:
    cells = source.rows.limit(_SAMPLED_ROWS).project(f"lower(trim({identifier(name)}::VARCHAR))")
    values = {re.sub(r"\.0+$", "", cell) for (cell,) in cells.distinct().fetchall() if cell}
    return values - {"nan"}


def _type_weights(
    connection: duckdb.DuckDBPyConnection, settings: ReadSettings
) -> dict[str, float | None]:
    query = (
        f"SELECT DISTINCT type FROM events WHERE type IS NOT NULL ORDER BY 1 LIMIT {_MAX_TYPES + 1}"
    )
    found = [name for (name,) in connection.sql(query).fetchall()]
    advice = (
        "as in --types view=1,cart=2,buy=4, where 0 is a negative; --columns type= ignores them"
    )
    if len(found) > _MAX_TYPES:
        raise GraphrecError(f"over {_MAX_TYPES} event types; --columns type= ignores the column")
    known = {name: weight for weight, names in _USUAL_TYPES.items() for name in names.split()}
    if {"view", "click"} <= set(map(plain, found)):
        del known["view"]  # beside clicks, a view may be an impression
    known |= {_key(name): weight for name, weight in settings.types.items()}
    if strangers := ", ".join(repr(name[:40]) for name in found if _key(name) not in known):
        raise GraphrecError(f"give the event types {strangers} a weight, {advice}")
    if absent := [name for name in settings.types if _key(name) not in map(_key, found)]:
        logger.warning(f"no event has the type {absent[0]!r}; the log has {', '.join(found)}")
    return {name: known[_key(name)] for name in found}


def _key(name: str) -> str:
    return plain(name) if any(map(str.isalpha, name)) else name.strip()


def _require(source: Source, role: str, flag: str) -> None:
    if role not in source.columns:
        raise GraphrecError(f"{flag} needs a {role} column; name it, as in --columns {role}=NAME")
