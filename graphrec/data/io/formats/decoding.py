"""Text files, decoded into temporary copies that DuckDB's strict reader accepts.

DuckDB knows few encodings, and stops at mixed line endings and at a line of spaces. Its lenient
reader would pass those, but also rows that are too long and quotes that never close.
"""

import codecs
import io
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

from graphrec.errors import GraphrecError

_LINE_OF_SPACES = re.compile(r"\n[ \t]+(?=\n|\Z)")
_CHARACTERS_PER_BLOCK = 1 << 20
_SAMPLED_LINES = 200


class WrongEncoding(GraphrecError):
    """The file's bytes are not text in the encoding that was asked for."""


@dataclass(frozen=True)
class Text:
    """A UTF-8 copy of a file, with the same line numbers.

    `start` is its first block, and `backslash_lines` a sample of the lines that hold `\\"`.
    """

    path: Path
    start: str
    backslash_lines: list[str]


def decode(connection: duckdb.DuckDBPyConnection, path: Path, encoding: str) -> Text:
    """Decompress and decode a file into a UTF-8 copy, which is deleted with the database."""
    ((spill,),) = connection.execute("SELECT current_setting('temp_directory')").fetchall()
    copy = Path(tempfile.mkdtemp(dir=spill), "text")
    start, backslash_lines = "", list[str]()
    try:
        with (
            io.TextIOWrapper(pa.input_stream(path), encoding) as lines,
            copy.open("w", encoding="utf-8", newline="\n") as sink,
        ):
            while block := lines.read(_CHARACTERS_PER_BLOCK) + lines.readline():
                block = _LINE_OF_SPACES.sub("\n", "\n" + block.removeprefix("\ufeff"))[1:]
                start = start or block
                if len(backslash_lines) < _SAMPLED_LINES and "\\" in block:
                    backslash_lines += [line for line in block.split("\n") if '\\"' in line]
                sink.write(block)
        if "\0" in start[:100]:
            raise UnicodeError
    except UnicodeError:
        raise WrongEncoding(f"not {encoding} text; {_advice(path, encoding)}") from None
    except OSError as error:
        raise GraphrecError(str(error)) from None
    return Text(copy, start, backslash_lines[:_SAMPLED_LINES])


def _advice(path: Path, tried: str) -> str:
    """Suggest a flag that would read the file, judging by its first bytes."""
    with pa.input_stream(path) as file:
        start = file.read(4)
    if start == b"PAR1":
        return "it is Parquet, so pass --format parquet"
    if start in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE):
        return "pass --encoding utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "pass --encoding utf-16"
    if b"\0" in start[:2]:
        return f"pass --encoding utf-16-{'le' if start[0] else 'be'}"
    likely = "cp1252" if codecs.lookup(tried).name.startswith("utf-8") else "utf-8"
    return f"name the encoding that it was saved in, as in --encoding {likely}"
