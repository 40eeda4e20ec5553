"""Which column plays which role."""

import re
from collections.abc import Mapping, Sequence

from graphrec.config import Role
from graphrec.errors import GraphrecError

Given = Mapping[Role, str | int | None]

REQUIRED: tuple[Role, ...] = ("user", "item")
# Most trusted first. Case, punctuation and a RecBole type such as ":token" are ignored.
USUAL_NAMES: dict[Role, str] = {
    "user": "userid user uid customerid customer reviewerid visitorid memberid",
    "item": "itemid item iid productid product movieid asin articleid sku stockcode isbn "
    "adgroupid trackid songid videoid bookid newsid",
    "time": "timestamp time ts datetime eventtime eventtimestamp unixreviewtime unixtime "
    "createdat invoicedate eventdate date",
    "rating": "rating overall stars bookrating",
    "label": "label click clicked clk isclick isclicked",
}


def match_columns(names: Sequence[str], given: Given, roles: Sequence[Role]) -> dict[Role, str]:
    """The column for each role that has one. `given` wins; there, None or "" means no column."""
    chosen = {
        role: _named(names, given[role]) for role in roles if given.get(role) not in (None, "")
    }
    for role in roles:
        free = [name for name in names if name not in chosen.values()]
        if role not in given and (usual := _usual(free, role)):
            chosen[role] = usual
        elif role in REQUIRED and role not in chosen:
            raise GraphrecError(
                f"no {role} column among {_listing(names)}; "
                "name the columns or their positions, as in --columns user=0,item=1"
                + (", or the separator with --sep" if len(names) == 1 else "")
            )
    if chosen["user"] == chosen["item"]:
        raise GraphrecError(f"column {chosen['user']!r} cannot be both the user and the item")
    return {role: chosen[role] for role in roles if role in chosen}


def names_its_columns(names: Sequence[str], given: Given) -> bool:
    """Whether this row is surely the header: it names the user and the item."""
    words = {_plain(name) for name in names if not name.isdecimal()}
    return all(_usual(names, role) or _plain(str(given.get(role))) in words for role in REQUIRED)


def _usual(names: Sequence[str], role: Role) -> str | None:
    matches = (
        name for usual in USUAL_NAMES[role].split() for name in names if _plain(name) == usual
    )
    return next(matches, None)


def _named(names: Sequence[str], wanted: str | int | None) -> str:
    if wanted in names:
        return str(wanted)
    if str(wanted).isdecimal() and int(str(wanted)) < len(names):
        return names[int(str(wanted))]
    alike = [name for name in names if _plain(name) == _plain(str(wanted))]
    if len(alike) != 1:
        raise GraphrecError(f"no column {wanted!r} among {_listing(names)}")
    return alike[0]


def _plain(name: str) -> str:
    return re.sub(r":(token|float)$|[\W_]", "", name.lower())


def _listing(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", …" if len(names) > 20 else "")
