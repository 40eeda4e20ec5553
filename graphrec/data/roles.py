"""Matching a table's columns to roles, such as user, item and time, by name or by position."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphrec.config import Role
from graphrec.errors import GraphrecError

Given = Mapping[Role, str | int | None]

# Most trusted first. Case, punctuation and a RecBole type such as ":token" are ignored.
USUAL_NAMES: dict[Role, str] = {
    "user": "userid user uid customerid customer reviewerid visitorid memberid "
    "userpseudoid sessionid session visitid",
    "item": "itemid item iid productid product movieid parentasin asin articleid sku "
    "stockcode isbn adgroupid trackid songid videoid bookid newsid itemsitemid",
    "time": "timestamp time ts datetime eventtime eventtimestamp unixreviewtime unixtime "
    "createdat invoicedate eventdate date",
    "rating": "rating overall stars bookrating",
    "label": "label click clicked clk isclick isclicked wasclicked",
    "type": "eventtype event behaviortype behaviourtype behavior behaviour actiontype action btag "
    "interactiontype eventname",
    "history": "history clickhistory userhistory clicksequence hist histitemid histitem histitems "
    "itemidlist",
    "source": "source sourceid src from fromnodeid node1 id1",
    "target": "target targetid dst dest destination to tonodeid node2 id2",
    "weight": "weight count",
    "group": "group groupid market category categoryid",
    "title": "title name itemtitle itemname producttitle productname movietitle booktitle",
}


@dataclass(frozen=True)
class Schema:
    """A kind of table: the ids that each row needs, and what else it may have."""

    ids: tuple[Role, ...]
    extras: tuple[Role, ...] = ()
    positional: bool = False  # without usual names, the columns come in this order
    verbatim: bool = False  # every row is kept as it is, even one that says NA
    lookup: bool = False  # rows of unknown ids are ignored, so a header may be taken for a row
    rest_are_features: bool = False  # its other columns are features, unless some are named


EVENTS = Schema(("user", "item"), ("time", "rating", "label", "type", "weight", "history"))
PAIRS = Schema(("user", "item"), ("history",), verbatim=True)
EDGES = Schema(("source", "target"), ("weight",), positional=True)
ITEMS = Schema(("item",), ("title",), lookup=True, rest_are_features=True)
USERS = Schema(("user",), lookup=True, rest_are_features=True)
GROUPS = Schema(("item", "group"), positional=True, lookup=True)


class NoColumn(GraphrecError):
    """No column could be found for an id."""


def match_columns(
    names: Sequence[str], given: Given, schema: Schema, partitions: Sequence[str] = ()
) -> dict[Role, str]:
    """Return the column name for each role that has one.

    `given` overrides the usual names, and None or "" there means that the role has no column. A key
    of the file's `partitions` is used only if it is given, or for an id that the file lacks.
    """
    roles = schema.ids + schema.extras
    if unknown := next((role for role in given if role not in roles), None):
        raise GraphrecError(f"this file has no role {unknown!r}; choose from {', '.join(roles)}")
    if schema.positional and not (given.keys() & schema.ids or is_header(names, {}, schema)):
        given = {**_in_order(names, given, schema), **given}
    chosen = {
        role: _named([*names, *partitions], given[role])
        for role in roles
        if given.get(role) not in (None, "")
    }
    for role in (role for role in roles if role not in given):
        free = [name for name in names if name not in chosen.values()]
        if role == "weight" and schema is EVENTS:  # a log's `count` could be of anything
            free = [name for name in free if plain(name) == "weight"]
        fallbacks = partitions if role in schema.ids else ()
        if usual := usual_column(free, role) or usual_column(fallbacks, role):
            chosen[role] = usual
    if absent := next((role for role in schema.ids if role not in chosen), None):
        raise NoColumn(f"no {absent} column among {listing(names)}")
    first, second = schema.ids[0], schema.ids[-1]
    if first != second and chosen[first] == chosen[second]:
        raise GraphrecError(f"column {chosen[first]!r} cannot be both the {first} and the {second}")
    return {role: chosen[role] for role in roles if role in chosen}


def match_features(
    names: Sequence[str], roles: Mapping[Role, str], named: Sequence[str] | None, schema: Schema
) -> list[str]:
    """Return the feature columns: those `named`, or else the rest if the schema takes them all.

    A column that has a role or reveals a row's outcome is not a feature, and naming one is an
    error. The title is an exception, and the time and a log's user may be named.
    """
    taken: dict[str, str] = {name: role for role, name in roles.items() if role != "title"}
    outcomes: tuple[Role, ...] = ("label", "rating", "type")
    if named is None or not schema.lookup:  # in a catalogue, Action may be a genre
        free = [name for name in names if name not in taken]
        taken |= {name: role for role in outcomes for name in free if is_usual(name, role)}
    if named is not None:
        for name in (features := [_named(names, each) for each in named]):
            if taken.get(name, "time") not in ("time", *(["user"] if schema is EVENTS else [])):
                raise GraphrecError(f"{name!r} is the {taken[name]} column, so it is no feature")
        return list(dict.fromkeys(features))
    rest = [n for n in names if n not in taken and not re.fullmatch("column0+|Unnamed: 0", n)]
    if schema.lookup:  # as when a log is given for its titles
        rest = [n for n in rest if not any(is_usual(n, role) for role in (*EVENTS.ids, "time"))]
    return rest if schema.rest_are_features else []


def kinds_by_column(
    names: Sequence[str], features: Sequence[str], kinds: Mapping[str, Any]
) -> dict[str, Any]:
    """Key `kinds` by exact column name. A kind for a column that is not a feature is an error."""
    found = {_named(names, name): kind for name, kind in kinds.items()}
    if unknown := next((name for name in found if name not in features), None):
        raise GraphrecError(f"{unknown!r} is given a kind, but is not among the features")
    return found


def is_usual(name: str, role: Role) -> bool:
    """Return whether `name` is one of the `USUAL_NAMES` for this role."""
    return usual_column([name], role) is not None


def is_header(names: Sequence[str], given: Given, schema: Schema) -> bool:
    """Return whether a row is surely a header, because it names every id column."""
    words = {plain(name) for name in names if not name.isdecimal()}
    return all(
        usual_column(names, role) or (role in given and plain(str(given[role])) in words)
        for role in schema.ids
    )


def plain(name: str) -> str:
    """Normalise a name to lower case, without punctuation or a RecBole type such as ":token"."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.lower())


def _in_order(names: Sequence[str], given: Given, schema: Schema) -> dict[Role, str]:
    """Assign roles by position. Returns none if spare columns would make that a guess."""
    taken = {_named(names, name) for name in given.values() if name not in (None, "")}
    taken |= {name for role in schema.extras if (name := usual_column(names, role))}
    free = [name for name in names if name not in taken]
    if not all(re.fullmatch(r"(column)?\d+", name) for name in names):  # it has a header
        sure = len(free) == len(schema.ids)
    else:
        sure = 1 < len(free) <= len(schema.ids + schema.extras) or bool(given)
    return dict(zip(schema.ids + schema.extras, free, strict=False)) if sure else {}


def usual_column(names: Sequence[str], role: Role) -> str | None:
    """Return the column with the most trusted of the role's `USUAL_NAMES`, or None."""
    usual_names = USUAL_NAMES[role].split()
    matches = (name for usual in usual_names for name in names if plain(name) == usual)
    return next(matches, None)


def _named(names: Sequence[str], wanted: str | int | None) -> str:
    """Find a column by exact name, by position, or by normalised name, or else raise."""
    if wanted in names:
        return str(wanted)
    if str(wanted).isdecimal() and int(str(wanted)) < len(names):
        return names[int(str(wanted))]
    alike = [name for name in names if plain(name) == plain(str(wanted))]
    if len(alike) != 1:
        raise GraphrecError(f"no column {wanted!r} among {listing(names)}")
    return alike[0]


def listing(names: Sequence[str]) -> str:
    """Format up to 20 names for a message."""
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", …" if len(names) > 20 else "")
