"""Snapshots of the training loop on disk, from which an interrupted run resumes exactly."""

import logging
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import xxhash
from filelock import FileLock, Timeout

from graphrec.config import Config
from graphrec.errors import GraphrecError
from graphrec.files import replacing
from graphrec.persistence import store
from graphrec.persistence.artifact import Artifact
from graphrec.training.fitting import EvaluationResult

logger = logging.getLogger("graphrec")

LEAST_SECONDS = 2.0
_WORK_PER_SAVE = 30  # so saving takes a thirtieth of the time at most
_LOCK = "lock"  # in a run's folder, and held for as long as the run lives


def key_of(log_digest: str, config: Config) -> str:
    """Hash a log's digest with every setting but the device, to name a run's checkpoints."""
    settings = config.model_dump_json(exclude={"device"})
    return xxhash.xxh3_64_hexdigest(f"{log_digest} {settings}".encode())


class Checkpoint:
    """A hook of the training loop that saves the trainer's snapshot to `path` from time to time.

    Saves are at least `least_seconds` apart, and further apart if they are slow. With 0 it saves at
    every check. A save that fails is logged, and training continues.
    """

    def __init__(self, path: Path, least_seconds: float | None = None) -> None:
        self.path, self.period = path, LEAST_SECONDS if least_seconds is None else least_seconds
        self.due = time.monotonic() + self.period

    def read(self) -> dict[str, Any] | None:
        """Return the saved snapshot, or None if there is none."""
        if not self.path.exists():
            return None
        import torch

        try:
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:
            raise GraphrecError(f"{self.path} is damaged; run without --resume") from error

    def __call__(self, trainer: Any, check: EvaluationResult) -> None:
        # A worker on another machine may not see the folder.
        if (started := time.monotonic()) < self.due or not self.path.parent.is_dir():
            return
        import torch

        try:
            with replacing(self.path) as temporary, temporary.open("wb") as file:
                torch.save(trainer.snapshot(), file)
        except (OSError, RuntimeError) as error:  # torch reports a full disk as either
            cause = error.__context__ or error
            logger.warning(f"training goes on without a new checkpoint: {cause}")
        now = time.monotonic()
        self.due = now + (self.period and max(self.period, _WORK_PER_SAVE * (now - started)))


@contextmanager
def run_folder(folder: Path, key: str, resume: bool) -> Iterator[Path]:
    """Yield the folder for one run's checkpoints, and delete it when the block finishes.

    `folder` lies in the model's folder, and each run locks its own subfolder of it. `key`
    identifies the events and the settings. With `resume`, the run takes over the subfolder of the
    latest interrupted run with the same key. Other interrupted runs with that key are deleted. If
    the block raises, its checkpoints are kept.
    """
    is_new = not folder.parent.exists()
    with ExitStack() as locks:
        interrupted = sorted(_lock_interrupted(folder, f"{key}*", locks), key=_last_saved)
        if resume and interrupted:
            run_path = interrupted.pop()
        else:
            if resume:
                _check_restart(folder)
            run_path = folder / f"{key}-{secrets.token_hex(4)}"
            run_path.mkdir(parents=True)  # so that --resume knows of a run that died early
            locks.enter_context(FileLock(run_path / _LOCK))
        if resume and not _last_saved(run_path):
            logger.warning(
                "there is no checkpoint to resume from, so training starts at the beginning"
            )
        for run in interrupted:
            shutil.rmtree(run, ignore_errors=True)
        try:
            yield run_path
        except GraphrecError:
            if not _last_saved(run_path):
                shutil.rmtree(run_path, ignore_errors=True)
                _remove_if_empty(folder, *[folder.parent] * is_new)
            raise
        for run in (run_path, *_lock_interrupted(folder, "*", locks)):
            if run.name.startswith(key) or not _last_saved(run):
                shutil.rmtree(run, ignore_errors=True)
        _remove_if_empty(folder)


def _lock_interrupted(folder: Path, pattern: str, locks: ExitStack) -> list[Path]:
    """Lock and return the folders of runs that are no longer alive, until `locks` is closed."""
    found = []
    for run in sorted(folder.glob(pattern)):
        with suppress(Timeout, OSError):  # the run is alive, or another account's
            locks.enter_context(FileLock(run / _LOCK, timeout=0))
            found.append(run)
    return found


def _last_saved(run: Path) -> int:
    """The time of a run's latest checkpoint in nanoseconds, or 0 if it has none."""
    return max((path.stat().st_mtime_ns for path in run.glob("*.pt")), default=0)


def _check_restart(folder: Path) -> None:
    """Refuse to start from the beginning under --resume where that would lose work."""
    pointer = folder.parent / store.POINTER
    saved = pointer.stat().st_mtime_ns if pointer.exists() else 0
    with ExitStack() as locks:
        # Checkpoints that are older than the saved model are stale, so they do not count.
        if any(_last_saved(run) > saved for run in _lock_interrupted(folder, "*", locks)):
            raise GraphrecError(
                "the interrupted run had other events or settings; "
                "give those, or leave out --resume"
            )
    try:
        model = store.open_current(folder.parent, partial(Artifact.read, mapped=True))
    except GraphrecError:  # there is no model yet, or a damaged one
        return
    if model.summary.updates:
        raise GraphrecError(
            f"{folder.parent} holds a finished model with updates, and no checkpoint; "
            "leave out --resume to replace it"
        )


def _remove_if_empty(*folders: Path) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
