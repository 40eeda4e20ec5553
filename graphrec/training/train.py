"""From a log to a model that is ready to use."""

import logging
from typing import Any

from graphrec.config import Config, ConfigSource, configure
from graphrec.data.interactions import Interactions
from graphrec.data.reading import as_log
from graphrec.data.splits import split
from graphrec.nn.devices import pick_device
from graphrec.serving.recommender import Recommender
from graphrec.serving.trained import Summary, Trained
from graphrec.training.loop import Trainer

logger = logging.getLogger("graphrec")

EPOCHS_WITHOUT_VALIDATION = 3.0
MANY_NEW_ITEMS = 0.2


def train(
    log: Any,
    model: str | None = None,
    embedding: str | None = None,
    *,
    seed: int | None = None,
    device: str | None = None,
    config: ConfigSource = None,
) -> Recommender:
    """Pick the number of epochs on a validation split, then fit on every event.

    `log` is `Interactions` or anything that `read` takes. `config` is a YAML file or a mapping
    such as `{"graph.k": 16}`; the other arguments override it.
    """
    settings = configure(config, model=model, embedding=embedding, seed=seed, device=device)
    settings = settings.spelled_out()
    pick_device(settings.device)
    log = as_log(log, settings.read)
    summary = _plan(log, settings)
    settings = configure(settings, {"training.epochs": summary.epochs})
    trainer = Trainer(log, settings)
    trainer.fit()

    ranker = trainer.ranker
    weights = {name: value.numpy(force=True) for name, value in ranker.state_dict().items()}
    vectors = ranker.embedding.table().numpy(force=True)
    trained = Trained(settings, summary, log, trainer.data.graph, weights, vectors)
    return Recommender(trained, settings.device)


def _plan(log: Interactions, config: Config) -> Summary:
    if config.training.epochs is not None:
        return Summary(config.training.epochs, None, None, log.repeat_rate)
    parts = split(log, config.split)
    if not parts.validation:
        logger.warning("too few events to validate on; set training.epochs to choose their number")
        return Summary(EPOCHS_WITHOUT_VALIDATION, None, None, log.repeat_rate)
    if (cold := parts.validation.cold_items.mean()) > MANY_NEW_ITEMS:
        logger.warning(
            f"{cold:.0%} of validation events are on items newer than the training events, "
            "which ids cannot rank; --split last validates on known items"
        )
    peak = Trainer(parts.train, config).fit(parts.validation)
    return Summary(peak.epoch, parts.kind, peak.validation_auc, log.repeat_rate)
