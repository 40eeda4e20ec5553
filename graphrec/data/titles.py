"""What to call each item."""

import logging
from typing import Any

import numpy as np
import pyarrow as pa

from graphrec.config import ReadSettings
from graphrec.data.columns import ITEMS
from graphrec.data.reading import read_table
from graphrec.data.vocabulary import UNKNOWN, Vocabulary
from graphrec.errors import GraphrecError

logger = logging.getLogger("graphrec")

_ADVICE = "For this file, give such options as --set items.sep=:: or --set items.columns.item=0."


def read_titles(source: Any, settings: ReadSettings, items: Vocabulary) -> pa.Array | None:
    """Each item's title or null, from its first row that has one. None without such a column."""
    try:
        table = read_table(source, ITEMS, **settings.model_dump())
    except GraphrecError as error:
        raise GraphrecError(f"{error}. {_ADVICE}" if "--" in str(error) else error) from None
    if "title" not in table.column_names:
        logger.warning("the items have no title column; --set items.columns.title=NAME names one")
        return None
    if not len(table := table.drop_null()):
        logger.warning("the items' title column is empty")
        return None
    indices, firsts = np.unique(items.encode(table["item"]), return_index=True)
    if not (known := indices != UNKNOWN).any():
        theirs, ours = table["item"][0].as_py(), items.ids[0].as_py()
        raise GraphrecError(f"the titles' ids ({theirs!r}) match no item of the log ({ours!r})")
    rows = np.full(len(items), UNKNOWN)
    rows[indices[known]] = firsts[known]
    titles = table["title"].cast(pa.large_string()).combine_chunks()
    return titles.take(pa.array(rows, mask=rows == UNKNOWN))
