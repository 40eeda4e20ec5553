"""The layouts of well-known data sets, whose files do not say what their columns are."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from typing import TYPE_CHECKING, Any

from graphrec.config import ReadSettings, Role
from graphrec.data.io.columns.dates import holds_dates
from graphrec.data.io.sql import sample_of
from graphrec.errors import GraphrecError

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation


@dataclass(frozen=True)
class Layout:
    """The columns and separator of one file of a public data set.

    Attributes:
        format: the data set's name for `--format`.
        ids: the ids in each row: "user item" for a log, "item" or "user" for a table of features.
        files: glob patterns for the names that the file is published under, separated by spaces.
        columns: the column names, separated by spaces. Empty if the file has a header.
    """

    format: str
    ids: str
    files: str
    columns: str = ""
    sep: str | None = None
    may_be_latin: bool = False  # some releases of the file are Latin-1, and others UTF-8

    def over(self, given: ReadSettings) -> ReadSettings:
        """Add this layout's separator and quoting to the settings, unless the user has set them."""
        own: dict[str, Any] = {"sep": self.sep, "quoted": False} if self.sep else {}
        chosen = given.model_dump(include={*own}, exclude_defaults=True)
        return given.model_copy(update=own | chosen)


_RATINGS = "user item rating timestamp"
_NEWS = "item category subcategory title abstract url entities mentions"
_GENRES = (
    "unknown action_film adventure animation children comedy crime documentary drama fantasy "
    "film_noir horror musical mystery romance sci_fi thriller war western"
)
LAYOUTS = (
    Layout("movielens", "user item", "ratings.dat", _RATINGS, "::"),
    Layout("movielens", "user item", "u.data u?.base u?.test", _RATINGS),
    Layout("movielens", "item", "movies.dat", "item title genres", "::", True),
    Layout("movielens", "item", "u.item", f"item title released video url {_GENRES}", "|", True),
    Layout("movielens", "user", "users.dat", "user gender age occupation zip", "::"),
    Layout("movielens", "user", "u.user", "user age gender occupation zip", "|"),
    Layout("amazon", "user item", "", _RATINGS),
    Layout("amazon-2018", "user item", "", "item user rating timestamp"),
    Layout("taobao", "user item", "userbehavior.csv", "user item category behavior timestamp"),
    Layout("book-crossing", "user item", "bx-book-ratings.csv", "user isbn rating", None, True),
    Layout("recbole", "user item", "*.inter", sep="\t"),
    Layout("recbole", "item", "*.item", sep="\t"),
    Layout("recbole", "user", "*.user", sep="\t"),
    Layout("mind", "item", "news.tsv", _NEWS, "\t"),
)

_ASIN, _REVIEWER = r"B[0-9A-Z]{9}|\d{9}[\dX]", r"A[0-9A-Z]{8,}"

# An impression lists what was shown, as in "N1-0 N2-1". A file of tests has no labels.
MIND = r"""
    SELECT "user", strptime(time, '%m/%d/%Y %I:%M:%S %p') AS time, history,
        regexp_replace(shown, '-[01]$', '') AS item, regexp_extract(shown, '-([01])$', 1) AS label
    FROM (
        SELECT *, unnest(string_split(trim(coalesce(impressions, '')), ' ')) AS shown
        FROM read_csv({file}, auto_detect = false, sep = '\t', header = false,
            hive_partitioning = false, columns = {
                id: 'TEXT', "user": 'TEXT', time: 'TEXT', history: 'TEXT', impressions: 'TEXT'
            })
        WHERE lower(time) IS DISTINCT FROM 'time'
    )
"""
# A user and then their items on each line. A user alone is a row with no item; a header is none.
SEQUENCES = r"""
    SELECT ids[1] AS "user", unnest(if(len(ids) > 1, ids[2:], [NULL])) AS item
    FROM (
        SELECT regexp_extract_all(line, '[^\s,;]+') AS ids
        FROM read_csv({file}, auto_detect = false, sep = e'\x1f', quote = '', header = false,
            hive_partitioning = false, columns = {line: 'TEXT'},
            max_line_size = 100000000, buffer_size = 100000000)
    )
    WHERE len(ids) > 0 AND NOT regexp_matches(ids[1] || ' ' || coalesce(ids[2], ''),
        '(?i)^(user|session)(_?id)? (item|seq|hist)')
"""
# networkx writes an edge's attributes as a Python dict.
NETWORKX_LINE = r"([^\s,;]+)[\s,;]([^\s,;]+)[\s,;](\{.*\})\s*"
NETWORKX = rf"""
    SELECT edge.source, edge.target, coalesce(nullif(regexp_extract(edge.attributes,
        '.weight.: (?:np\.\w+\()?([^,)}}]+)', 1), ''), '1') AS weight
    FROM (
        SELECT if(line SIMILAR TO '{NETWORKX_LINE}',
            regexp_extract(line, '{NETWORKX_LINE}', ['source', 'target', 'attributes']),
            error('not two nodes and their attributes: ' || line[:60])) AS edge
        FROM read_csv({{file}}, auto_detect = false, sep = e'\x1f', quote = '', header = false,
            hive_partitioning = false, columns = {{line: 'TEXT'}})
        WHERE line[1] NOT IN ('#', '%')
    )
"""


def layouts_for(name: str, settings: ReadSettings, ids: Sequence[Role]) -> list[Layout]:
    """Return the layouts to try: those of the format that the user named, or else of the file name.

    A file's name is ignored if the user has said which columns to read.
    """
    fitting = [each for each in LAYOUTS if each.ids == " ".join(ids)]
    if settings.format or settings.columns:
        return [each for each in fitting if each.format == settings.format]
    return [each for each in fitting if any(fnmatch(name, file) for file in each.files.split())]


def require_fit(layout: Layout, rows: "DuckDBPyRelation") -> None:
    """Raise if a headerless log's values do not match the layout, such as dates for ratings."""
    if layout.ids == "user item" and rows.columns == layout.columns.split():
        cells = sample_of(rows, rows.columns)
        if cause := _misfit(cells):
            advice = advice_for(list(cells.values()))
            raise GraphrecError(f"it is not laid out as {layout.format}: {cause}; {advice}")


def advice_for(columns: Sequence[list[str]]) -> str:
    """Suggest flags that would read a headerless log, given a sample of each column's values."""
    formats = dict.fromkeys(
        f"--format {each.format} reads {each.columns.replace(' ', ', ')}"
        for each in LAYOUTS
        if each.format.startswith(("amazon", "taobao"))
        and len(names := each.columns.split()) == len(columns)
        and not _misfit(dict(zip(names, columns, strict=True)))
    )
    if len(columns) == 5 and all(re.search(r"-[01]$", cell) for cell in columns[4]):
        return "--format mind reads impressions"
    times = [position for position, cells in enumerate(columns) if holds_dates(cells)]
    others = [position for position in range(len(columns)) if position not in times]
    roles = [*zip(("user", "item"), others, strict=False), *(("time", n) for n in times[:1])]
    example = ",".join(f"{role}={position}" for role, position in roles)
    return "; or ".join([*formats, f"name the columns by position, as in --columns {example}"])


def _misfit(cells: Mapping[str, list[str]]) -> str | None:
    """Say why sampled values do not match their columns' names, or return None if they do."""

    def most(name: str, pattern: str) -> bool:
        return 2 * sum(bool(re.fullmatch(pattern, cell)) for cell in cells[name]) > len(cells[name])

    for name in cells.keys() - {"timestamp"}:
        if holds_dates(cells[name]):
            return f"its {name} column holds dates"
    if cells.get("rating") and not most("rating", r"(\d|10)([.,]\d+)?"):
        return "its ratings are not from 0 to 10"
    if cells.get("behavior") and not most("behavior", r"\D+"):
        return "its event types are numbers"
    if times := cells.get("timestamp"):
        if not (most("timestamp", r"-?[\d.]+") or holds_dates(times)):
            return "its last column holds no times"
        if most("user", _ASIN) and most("item", _REVIEWER):
            return "its users and items are the other way round"
    return None
