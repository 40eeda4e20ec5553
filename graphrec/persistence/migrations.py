"""What a model of an earlier format lacks, filled in as it is opened. Its files are not changed."""

from typing import Any

from graphrec.data.interactions import Interactions
from graphrec.models.resolve import user_settings
from graphrec.recall.arrays import Arrays

POPULARITY = "popularity"  # the name of the array of scores for an empty history


def upgrade_format_1(about: dict[str, Any], log: Interactions, arrays: Arrays) -> None:
    """Bring the facts of `model.json` and the arrays up to format 2, in place."""
    arrays[POPULARITY] = log.item_counts  # it took no weights
    about["summary"]["latest_time"] = log.latest_time
    # It also saved the roles that it had ignored.
    read, roles = about["config"]["read"], log.origin.columns
    read["columns"] = {role: n for role, n in read["columns"].items() if role in roles or not n}
    about["given"] = user_settings(about["config"])
