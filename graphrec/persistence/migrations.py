"""Upgrading a model of an earlier format in memory as it is opened. Its files are not changed."""

from typing import Any

from graphrec.config import flat
from graphrec.data.interactions import Interactions
from graphrec.recall.arrays import Arrays

POPULARITY = "popularity"  # the name of the array of scores for an empty history


def upgrade_format_1(about: dict[str, Any], log: Interactions, arrays: Arrays) -> None:
    """Upgrade `about`, the content of `model.json`, and the arrays to format 2, in place."""
    arrays[POPULARITY] = log.item_counts  # format 1 did not weight popularity
    about["summary"]["latest_time"] = log.latest_time
    # Format 1 also saved column roles that its reader had ignored.
    read, roles = about["config"]["read"], log.origin.columns
    read["columns"] = {role: n for role, n in read["columns"].items() if role in roles or not n}
    # It did not record what the user set. Telling that from defaults would need its plugins.
    about["given"] = flat(about["config"])
