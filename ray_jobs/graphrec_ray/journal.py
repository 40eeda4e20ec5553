"""A search's record on disk, written as each trial starts and ends."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from graphrec.files import replacing


@dataclass
class Trial:
    """One trial's settings, progress and outcome.

    `score` is the validation metric at `peak_epoch`, or None if the trial has no usable score.
    """

    number: int
    settings: dict[str, Any]
    state: Literal["unfinished", "finished", "stopped", "failed"] = "unfinished"
    score: float | None = None
    peak_epoch: float = 0
    epoch: float = 0
    resumed_at: float = 0
    seconds: float = 0
    started: float = 0
    ended: float = 0
    worker: str = ""
    gpus: str = ""
    error: str = ""
    curve: list[list[float]] = field(default_factory=list)  # epochs and scores


@dataclass
class Journal:
    """The trials of a search, kept as JSON at `path` so that the search can be resumed.

    `identity` holds the log's digest, the config and the space, which must all match to resume.
    """

    path: Path
    identity: dict[str, Any]
    trials: list[Trial] = field(default_factory=list)
    tested: dict[str, Any] = field(default_factory=dict)  # the winner's config, and its metrics

    @classmethod
    def read(cls, path: Path) -> "Journal":
        kept = json.loads(path.read_bytes())
        trials = [Trial(**each) for each in kept["trials"]]
        return cls(path, kept["identity"], trials, kept["tested"])

    def write(self) -> None:
        kept = {name: value for name, value in asdict(self).items() if name != "path"}
        with replacing(self.path) as partial:
            partial.write_text(json.dumps(kept))

    @property
    def winner(self) -> Trial | None:
        scored = (each for each in self.trials if each.score is not None)
        return max(scored, key=lambda each: each.score or 0, default=None)
