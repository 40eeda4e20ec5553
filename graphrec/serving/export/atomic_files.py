"""Replacing several files atomically, such as a matrix and the list of its rows' ids.

During the swap each file name is a symbolic link, and all of them lead through one more link, which
is switched from the old files to the new. A crash may leave the links in place, but they then show
either all the old files or all the new ones.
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
def replacing_all(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to.

    When the block ends, that file replaces `path`, and any files written beside it replace those of
    the same names beside `path`, all in one atomic step.
    """
    path = path.expanduser().absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    work = path.with_name(f".graphrec-{path.name}")
    old, new = work / "old", work / "new"
    with _locked(path.parent):
        _resolve_links(work)  # after a crash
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
            _resolve_links(work)


def _link(name: Path, target: Path, work: Path) -> None:
    """Atomically make `name` a symbolic link to `target`."""
    (temporary := work / secrets.token_hex(4)).symlink_to(target)
    temporary.replace(name)


def _resolve_links(work: Path) -> None:
    """Turn the links back into the real files that they point at, and delete the work folder."""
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
def _locked(folder: Path) -> Iterator[None]:
    """Hold an exclusive lock on the folder itself, so that no lock file is left behind."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
