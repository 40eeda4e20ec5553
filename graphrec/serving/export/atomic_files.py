"""Replacing several files in one instant, such as a matrix and the list of its rows' ids.

For that instant their names are symbolic links, which all lead through one link that is switched
from the old files to the new. A crash leaves the links, and so a whole set.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graphrec.files import check_target, flush

_SWITCH = "current"


@contextmanager
def replacing_together(path: Path) -> Iterator[Path]:
    """Yields a temporary path. It and any files written beside it ingest together at `path`."""
    path = path.expanduser().absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    work = path.with_name(f".graphrec-{path.name}")
    old, new = work / "old", work / "new"
    with _holding(path.parent):
        _settle(work)  # after a crash
        try:
            old.mkdir(parents=True)
            new.mkdir()
            yield new / path.name
            targets = [path.with_name(each.name) for each in new.iterdir()]
            for target in targets:
                check_target(target)
                if target.exists():
                    (old / target.name).hardlink_to(target.resolve())
                    (new / target.name).chmod(target.stat().st_mode)
                flush(new / target.name)
            _link(work / _SWITCH, Path(old.name), work)
            for folder in (old, new, work):
                flush(folder)
            for target in targets:
                _link(target, Path(work.name, _SWITCH, target.name), work)
            flush(path.parent)
            _link(work / _SWITCH, Path(new.name), work)
            flush(work)
        finally:
            _settle(work)


def _link(name: Path, target: Path, work: Path) -> None:
    (temporary := work / secrets.token_hex(4)).symlink_to(target)
    temporary.replace(name)


def _settle(work: Path) -> None:
    """Real files again, whichever set the switch points at."""
    if not work.exists():
        return
    for each in work.parent.iterdir():
        if each.is_symlink() and each.readlink().parts[:1] == (work.name,):
            if each.exists():
                (temporary := work / secrets.token_hex(4)).hardlink_to(each.resolve())
                temporary.replace(each)
            else:
                each.unlink()
    flush(work.parent)
    shutil.rmtree(work)


@contextmanager
def _holding(folder: Path) -> Iterator[None]:
    """A lock that leaves no file behind."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
