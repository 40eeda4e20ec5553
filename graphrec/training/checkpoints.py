"""Snapshots of the training loop on disk, from which an interrupted run goes on exactly."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xxhash

from graphrec.config import Config
from graphrec.errors import GraphrecError
from graphrec.files import replacing

if TYPE_CHECKING:
    from graphrec.training.fitting import Check

logger = logging.getLogger("graphrec")

LEAST_SECONDS = 2.0
_WORK_PER_SAVE = 30  # so saving takes a thirtieth of the time at most


def key_of(log_digest: str, config: Config) -> str:
    settings = config.model_dump_json(exclude={"device"})
    return xxhash.xxh3_64_hexdigest(f"{log_digest} {settings}".encode())


class Checkpoint:
    """A hook of the loop."""

    def __init__(self, path: Path, least_seconds: float | None = None) -> None:
        self.path, self.period = path, LEAST_SECONDS if least_seconds is None else least_seconds
        self.due = time.monotonic() + self.period

    def read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        import torch

        try:
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:
            raise GraphrecError(f"{self.path} is damaged; run without --resume") from error

    def __call__(self, trainer: Any, check: "Check") -> None:
        # A worker on another machine may not see the folder.
        if (started := time.monotonic()) < self.due or not self.path.parent.is_dir():
            return
        import torch

        try:
            with replacing(self.path) as partial, partial.open("wb") as file:
                torch.save(trainer.snapshot(), file)
        except (OSError, RuntimeError) as error:  # torch reports a full disk as either
            logger.warning(
                f"training goes on without a new checkpoint: {error.__context__ or error}"
            )
        now = time.monotonic()
        self.due = now + (self.period and max(self.period, _WORK_PER_SAVE * (now - started)))


@contextmanager
def run_folder(folder: Path, key: str, resume: bool) -> Iterator[Path]:
    """Where one run keeps its checkpoints. They outlive the block only if it does not finish."""
    own, is_new = folder / key, not folder.parent.exists()
    if not resume:
        shutil.rmtree(own, ignore_errors=True)
    elif not own.is_dir() and any(folder.glob("*/*.pt")):
        raise GraphrecError(
            "the interrupted run had other events or settings; give those, or leave out --resume"
        )
    elif not any(own.glob("*.pt")):
        logger.warning("there is no checkpoint to resume from, so training starts at the beginning")
    own.mkdir(parents=True, exist_ok=True)  # so that --resume knows of a run that died early
    try:
        yield own
    except GraphrecError:
        with suppress(OSError):
            for emptied in (own, folder, *[folder.parent] * is_new):
                emptied.rmdir()
        raise
    shutil.rmtree(folder, ignore_errors=True)
