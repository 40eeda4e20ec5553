"""A model folder: immutable versions, and a pointer to the current one.

    DIR/graphrec.json      the format, the current version's name and its files' checksums
    DIR/version-<hex>/     that version's files

The pointer is replaced in one step once a version is complete, so a reader or a crash finds the
whole old model or the whole new one.
"""

import json
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from filelock import BaseFileLock, FileLock

from graphrec.errors import GraphrecError
from graphrec.files import (
    MODEL_LOCK,
    MODEL_POINTER,
    MODEL_VERSION,
    PARTIAL_PREFIX,
    check_outside_model,
    checksum,
    flush,
    write_atomically,
)
from graphrec.jit import in_threads

FORMAT = 2
POINTER = MODEL_POINTER
SEARCH = ".graphrec-search"  # where a search keeps its state, before there is a model
TRAINING = ".graphrec-training"  # and where training keeps its checkpoints

Loaded = TypeVar("Loaded")


def check_destination(folder: Path) -> None:
    """Raise unless `folder` is absent, empty, a model, or what an unfinished first save left."""
    check_outside_model(folder := folder.expanduser())
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise GraphrecError(f"{existing} is a file; a model is saved as a folder")
    if (folder / POINTER).exists():
        _read_pointer(folder)
    elif folder.exists() and any(not _is_ours(entry) for entry in folder.iterdir()):
        raise GraphrecError(
            f"{folder} is not a graphrec model and is not empty; use another folder"
        )


def publish(folder: Path, write: Callable[[Path], None]) -> None:
    """Have `write` fill a new version, make that the current one, and remove the older ones."""
    check_destination(folder := folder.expanduser())
    folder.mkdir(parents=True, exist_ok=True)
    with lock(folder):
        version = folder / f"version-{secrets.token_hex(8)}"
        version.mkdir()
        try:
            write(version)
            files = sorted(version.iterdir())
            for path in (*files, version, folder):
                flush(path)
            checksums = _checksums(version, [path.name for path in files])
            pointer = {"format": FORMAT, "version": version.name, "checksums": checksums}
            with write_atomically(folder / POINTER) as partial:
                partial.write_text(json.dumps(pointer, indent=2) + "\n")
        except BaseException:
            if version not in (path.parent for path, *_ in state_of(folder)):
                shutil.rmtree(version, ignore_errors=True)
            raise
        remove_old_versions(folder)


def remove_old_versions(folder: Path) -> None:
    """Erase every version but the current one, and whatever a killed save has left.

    Call it with the `lock` held. An old version may hold ids that have since been removed, so a
    failure to erase it is an error.
    """
    current = _read_pointer(folder)["version"]
    for entry in list(folder.iterdir()):
        try:
            if MODEL_VERSION.fullmatch(entry.name) and entry.name != current:
                shutil.rmtree(entry)
            elif entry.name.startswith(PARTIAL_PREFIX):
                entry.unlink(missing_ok=True)
        except OSError as error:
            raise GraphrecError(
                f"the model is saved, but its old data in {entry} cannot be erased: {error}"
            ) from None
    flush(folder)


def require_model(folder: Path) -> None:
    _read_pointer(folder)


def lock(folder: Path) -> BaseFileLock:
    """Return the folder's lock. Hold it from reading a model to saving its replacement.

    A thread that holds it may acquire it again.
    """
    return FileLock(folder.resolve() / MODEL_LOCK, is_singleton=True)


def open_current(folder: Path, read: Callable[[Path], Loaded], only: str | None = None) -> Loaded:
    """Verify the current version's checksums, and return `read(version_folder)`.

    `only` names the one file to verify. If a save replaces the version meanwhile, it tries again.
    """
    folder = folder.expanduser()
    while True:
        pointer = _read_pointer(folder)
        version = folder / pointer["version"]
        try:
            names = [name for name in pointer["checksums"] if only in (None, name)]
            for name, found in _checksums(version, names).items():
                if found != pointer["checksums"][name]:
                    raise GraphrecError(f"{folder} is damaged: {version.name}/{name} has changed")
            return read(version)
        except FileNotFoundError as error:
            if _read_pointer(folder) == pointer:  # else a save has just replaced this version
                missing = f"{version.name}/{Path(error.filename or '').name}"
                raise GraphrecError(f"{folder} is damaged: {missing} is missing") from None


def state_of(folder: Path) -> list[tuple[Any, ...]]:
    """Return (path, size, mtime, inode) for the pointer and each file of the current version.

    Comparing two results shows cheaply whether the saved model has changed.
    """
    paths = [folder / POINTER]
    with suppress(GraphrecError, OSError):
        paths += sorted((folder / _read_pointer(folder)["version"]).iterdir())
    found = []
    for path in paths:
        with suppress(OSError):
            found.append((path, (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ino))
    return found


def _checksums(version: Path, names: list[str]) -> dict[str, str]:
    return dict(zip(names, in_threads(checksum, [version / name for name in names]), strict=True))


def _read_pointer(folder: Path) -> dict[str, Any]:
    if not (folder / POINTER).is_file():
        cause = f"it has no {POINTER}" if folder.exists() else "no such folder"
        if (folder / TRAINING).exists() or (folder / SEARCH).exists():
            cause = "its training has not finished; if that was interrupted, --resume goes on"
        raise GraphrecError(f"{folder} is not a graphrec model: {cause}")
    try:
        pointer = json.loads((folder / POINTER).read_bytes())
    except ValueError:
        pointer = None
    match pointer:
        case {"format": int(number)} if number > FORMAT:
            raise GraphrecError(
                f"{folder} has format {number}, and this graphrec reads up to {FORMAT}; upgrade it"
            )
        case {"format": int(), "version": str(name), "checksums": dict()} if (
            MODEL_VERSION.fullmatch(name)
        ):
            return pointer
    raise GraphrecError(f"{folder} is damaged or not a graphrec model: {POINTER} is not valid")


def _is_ours(entry: Path) -> bool:
    name = entry.name
    is_version = bool(MODEL_VERSION.fullmatch(name))
    return is_version or name in (MODEL_LOCK, SEARCH, TRAINING) or name.startswith(PARTIAL_PREFIX)
