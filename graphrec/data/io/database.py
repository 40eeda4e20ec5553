"""Opening a temporary DuckDB database, and turning its errors into `GraphrecError`s."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from graphrec.data.io.formats.csv_files import QUOTE_ADVICE
from graphrec.errors import GraphrecError
from graphrec.limits import memory


@contextmanager
def database() -> Iterator[duckdb.DuckDBPyConnection]:
    """Open an in-memory database that spills to a temporary folder and downloads nothing."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with (
        tempfile.TemporaryDirectory(prefix="graphrec-") as spill,
        duckdb.connect(config={**offline, "temp_directory": spill}) as connection,
    ):
        connection.execute(f"SET memory_limit = '{max(memory() // 5, 1 << 29)}B'")
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        yield connection


@contextmanager
def errors_prefixed_with(name: str) -> Iterator[None]:
    """Turn a failure into one line that starts with the source's name."""
    try:
        yield
    except GraphrecError as error:
        raise type(error)(f"{name}: {error}") from None
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except duckdb.Error as error:
        raise GraphrecError(f"{name}: {_cause(str(error))}") from None


def _cause(message: str) -> str:
    """Shorten DuckDB's message to its cause, without advice on SQL options that users lack."""
    facts = re.split(r"\n\s*(?:Possible|Try |LINE \d|The search space|  file =)", message)[0]
    facts = re.sub(r"^[\w ]*Error: |Original Line: .*", "", facts)
    facts = re.sub(r"CSV Error on Line: (\d+)", r"line \1:", facts)
    if re.search("when sniffing|state machine", facts):
        return "not a table with one separator; see --sep"
    facts = re.sub(r' in file "[^"]*/text"', "", facts)  # the decoded copy
    hint = f" {QUOTE_ADVICE}." if "unterminated quote" in facts else ""
    return " ".join(facts.split())[:300] + hint
