"""A copy of a text file without the two blemishes that DuckDB's strict reading stops at.

Its lenient reading would pass them, but also rows that are too long and quotes that never close.
"""

import io
import re
import tempfile
from pathlib import Path

import duckdb
import pyarrow as pa

from graphrec.errors import GraphrecError

_BLANK = re.compile(r"^[ \t]+$", re.MULTILINE)
_CHARACTERS_PER_BLOCK = 1 << 22


class Untidy(GraphrecError):
    """A file mixes line endings, or has a line of nothing but spaces."""


def tidied(connection: duckdb.DuckDBPyConnection, path: Path, encoding: str) -> Path:
    """It has the same name and line numbers, and lasts as long as the database."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return path
    ((spill,),) = connection.execute("SELECT current_setting('temp_directory')").fetchall()
    copy = Path(tempfile.mkdtemp(dir=spill), path.name)
    try:
        with (
            io.TextIOWrapper(pa.input_stream(path), encoding) as lines,
            io.TextIOWrapper(pa.output_stream(copy), encoding, newline="\n") as sink,
        ):
            while block := lines.read(_CHARACTERS_PER_BLOCK) + lines.readline():
                sink.write(_BLANK.sub("", block))
    except UnicodeError:
        raise GraphrecError(f"not {encoding} text; pass --encoding, such as latin-1") from None
    except OSError as error:
        raise GraphrecError(str(error)) from None
    return copy
