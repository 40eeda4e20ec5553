"""Expanding paths, folders and globs into lists of files."""

import glob
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from graphrec.errors import GraphrecError

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_UNFINISHED = {"_SUCCESS", "_temporary"}  # what a Spark job leaves beside its parts
_TABLE_LOGS = ("_delta_log", ".hoodie")


def paths_in(source: Any) -> list[Path] | None:
    """List the files of a path, a folder, a glob or a list of those. Anything else gives None."""
    patterns = source if isinstance(source, list | tuple) else [source]
    if not (patterns and all(isinstance(each, str | os.PathLike) for each in patterns)):
        return None
    files = (path for each in patterns for path in _files_of(os.fspath(each)))
    return list({path.resolve(): path for path in files}.values())  # each once


def partitions_of(path: Path) -> dict[str, str | None]:
    """Return the column values that Hive-style folders, such as `date=2024-03-02`, give a file."""
    pairs = (folder.partition("=") for folder in path.absolute().parent.parts)
    return {
        unquote(key): None if value == _NO_PARTITION else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def _files_of(pattern: str) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        return _files_under(path)
    if path.exists():
        raise GraphrecError(f"{pattern} is a pipe or device; save it to a file first")
    matches = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    files = [each for each in matches if each.is_file() and not _UNFINISHED & {*each.parts}]
    if "**" not in pattern:
        files += [file for each in matches if "=" in each.name for file in _data_files(each)]
    if not files:
        raise GraphrecError(f"{pattern}: no such file")
    return sorted(set(files), key=_natural_order)


def _files_under(folder: Path) -> list[Path]:
    if any((folder / name).exists() for name in _TABLE_LOGS):
        raise GraphrecError(
            f"{folder} is a Delta or Hudi table, whose files also hold deleted rows; "
            "export it as Parquet"
        )
    files = sorted(_data_files(folder), key=_natural_order)
    if not files:
        raise GraphrecError(f"{folder} is a folder with no files to read")
    if len(suffixes := sorted({each.suffix.lower() for each in files})) > 1:
        raise GraphrecError(
            f"{folder} is a folder of several kinds of file; "
            f"name those of the log, as in '{folder / '**' / f'*{suffixes[-1]}'}'"
        )
    return files


def _data_files(folder: Path) -> list[Path]:
    """List the files under a folder, without Spark's markers, checksums and empty parts."""
    return [
        each
        for each in folder.rglob("*")
        if not any(part.startswith(("_", ".")) for part in each.relative_to(folder).parts)
        and each.is_file()
        and each.stat().st_size
    ]


def _natural_order(path: Path) -> list[Any]:
    """Return a sort key that puts day2 before day10, since file order may be event order."""
    parts = re.split(r"([0-9]+)", str(path))
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]
