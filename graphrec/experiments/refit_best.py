"""Testing the config that a search has chosen, and refitting it on the whole log."""

from typing import Any

from graphrec.config import Config
from graphrec.data.interactions import Interactions
from graphrec.data.splits import Split
from graphrec.experiments.runs import run
from graphrec.models.resolve import is_ranker
from graphrec.persistence.artifact import Artifact
from graphrec.persistence.tombstones import Tombstones
from graphrec.tasks import TaskRunner
from graphrec.training.fit_model import fit_model


def refit_best(
    log: Interactions, parts: Split | None, config: Config, spread: TaskRunner
) -> tuple[dict[str, float] | None, Artifact]:
    """Return the config's test metrics, or None without `parts`, and its fit on every event."""
    jobs = ["refit", "test"] if parts else ["refit"]
    done = dict(spread(_job, (log, parts, config), jobs, ordered=False))
    return done.get("test"), done["refit"]


def _job(shared: tuple[Interactions, Split, Config], job: str) -> Any:
    log, parts, config = shared
    if job == "test":
        return run(parts, config, catalogue=not is_ranker(config)).metrics(parts)
    return fit_model(log, config, Tombstones().with_ingested(log))
