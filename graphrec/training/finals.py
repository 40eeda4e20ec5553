"""What is left to do once a config has been chosen."""

from typing import Any

from graphrec.config import Config
from graphrec.data.interactions import Interactions
from graphrec.data.ledger import Ledger
from graphrec.data.splits import Split
from graphrec.graph.training_data import TrainingData
from graphrec.serving.trained import Trained
from graphrec.spread import Spread
from graphrec.training.runs import run
from graphrec.training.train import fit_model, with_reading


def finals(
    log: Interactions, parts: Split | None, config: Config, spread: Spread
) -> tuple[dict[str, float] | None, Trained]:
    """Its metrics on the test events, if a split is given, and the model fitted on every event."""
    done = dict(
        spread(_do, (log, parts, config), ["refit", "test"][: 2 if parts else 1], ordered=False)
    )
    return done.get("test"), done["refit"]


def _do(shared: tuple[Interactions, Split, Config], job: str) -> Any:
    log, parts, config = shared
    if job == "test":
        return run(parts, config, catalogue=not config.is_ranker).metrics(parts)
    return fit_model(TrainingData(log, with_reading(config, log)), Ledger().noting(log))
