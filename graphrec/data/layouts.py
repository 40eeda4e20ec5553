"""The layouts of well-known data sets, whose files do not say what their columns are."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from typing import TYPE_CHECKING, Any

from graphrec.config import ReadSettings, Role
from graphrec.data.sql import identifier

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation


@dataclass(frozen=True)
class Layout:
    """`files` are the names that it is published under. `ids` tell a log from a catalogue."""

    format: str
    ids: str
    files: str
    columns: str = ""
    sep: str | None = None
    encoding: str = "utf-8"

    def over(self, given: ReadSettings) -> ReadSettings:
        """What the user has said wins."""
        own: dict[str, Any] = {"sep": self.sep, "encoding": self.encoding}
        own |= {"quoted": False} if self.sep else {}
        return given.model_copy(
            update=own | given.model_dump(include={*own}, exclude_defaults=True)
        )


_RATINGS = "user item rating timestamp"
_GENRES = (
    "unknown action_film adventure animation children comedy crime documentary drama fantasy "
    "film_noir horror musical mystery romance sci_fi thriller war western"
)
LAYOUTS = (
    Layout("movielens", "user item", "ratings.dat", _RATINGS, "::"),
    Layout("movielens", "user item", "u.data u?.base u?.test", _RATINGS),
    Layout("movielens", "item", "movies.dat", "item title genres", "::", "latin-1"),
    Layout(
        "movielens", "item", "u.item", f"item title released video url {_GENRES}", "|", "latin-1"
    ),
    Layout("movielens", "user", "users.dat", "user gender age occupation zip", "::"),
    Layout("movielens", "user", "u.user", "user age gender occupation zip", "|"),
    Layout("amazon", "user item", "", _RATINGS),
    Layout("amazon-2018", "user item", "", "item user rating timestamp"),
    Layout("taobao", "user item", "userbehavior.csv", "user item category behavior timestamp"),
    Layout(
        "book-crossing", "user item", "bx-book-ratings.csv", "user isbn rating", None, "latin-1"
    ),
    Layout("recbole", "user item", "*.inter", sep="\t"),
    Layout("recbole", "item", "*.item", sep="\t"),
    Layout("recbole", "user", "*.user", sep="\t"),
    Layout(
        "mind",
        "item",
        "news.tsv",
        "item category subcategory title abstract url entities mentions",
        "\t",
    ),
)

_BY_WIDTH = {
    4: "--format amazon reads user, item, rating, time, and amazon-2018 has the item first",
    5: "--format taobao reads user, item, category, type, time; --format mind reads impressions",
}

# An impression lists what was shown, as in "N1-0 N2-1". A file of tests has no labels.
MIND = r"""
    SELECT "user", strptime(time, '%m/%d/%Y %I:%M:%S %p') AS time, history,
        regexp_replace(shown, '-[01]$', '') AS item, regexp_extract(shown, '-([01])$', 1) AS label
    FROM (
        SELECT *, unnest(string_split(trim(coalesce(impressions, '')), ' ')) AS shown
        FROM read_csv({file}, auto_detect = false, sep = '\t', header = false,
            encoding = {encoding}, columns = {{
                id: 'TEXT', "user": 'TEXT', time: 'TEXT', history: 'TEXT', impressions: 'TEXT'
            }})
        WHERE lower(time) IS DISTINCT FROM 'time'
    )
"""
# A user and then their items on each line. A user alone is a row with no item; a header is none.
SEQUENCES = r"""
    SELECT ids[1] AS "user", unnest(if(len(ids) > 1, ids[2:], [NULL])) AS item
    FROM (
        SELECT regexp_extract_all(line, '[^\s,;]+') AS ids
        FROM read_csv({file}, auto_detect = false, sep = e'\x1f', quote = '', header = false,
            encoding = {encoding}, columns = {{line: 'TEXT'}},
            max_line_size = 100000000, buffer_size = 100000000)
    )
    WHERE len(ids) > 0 AND NOT regexp_matches(ids[1] || ' ' || coalesce(ids[2], ''),
        '(?i)^(user|session)(_?id)? (item|seq|hist)')
"""


def as_diginetica(rows: "DuckDBPyRelation") -> tuple["DuckDBPyRelation", dict[Role, Any]]:
    """Its users are mostly missing, and its times are a day and milliseconds into a session."""
    names = {name.lower().replace("_", ""): name for name in rows.columns}
    if not names.keys() >= {"sessionid", "itemid", "timeframe", "eventdate"}:
        return rows, {}
    day, offset = names["eventdate"], names["timeframe"]
    time = f"epoch({identifier(day)}::DATE) + {identifier(offset)}::DOUBLE / 1000"
    rows = rows.project(f"*, {time} AS {identifier(clock := f'{day} + {offset}')}")
    return rows, {"user": names["sessionid"], "time": clock}


def layouts_of(format: str, ids: Sequence[Role]) -> list[Layout]:
    return [each for each in LAYOUTS if (each.format, each.ids) == (format, " ".join(ids))]


def layout_named(name: str, ids: Sequence[Role]) -> Layout | None:
    for each in LAYOUTS:
        if each.ids == " ".join(ids) and any(fnmatch(name, file) for file in each.files.split()):
            return each
    return None


def advice_for(names: Sequence[str], ids: Sequence[Role]) -> str | None:
    """For a file whose columns were not found: the one flag that would read it, if there is one."""
    if "::" in names[0]:
        return "--format movielens reads its layout; or give --sep :: and --columns"
    if len(ids) == 2 and len(names) == 1 and " " in names[0]:
        edges = "; an edge list goes in embed --edges" * (len(names[0].split()) == 2)
        return f"--format sequences reads a user and then their items on each line{edges}"
    if len(ids) == 2 and names[0] == "column0":
        return _BY_WIDTH.get(len(names))
    return None
