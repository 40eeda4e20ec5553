"""From a log to a model that is ready to use."""

import logging
from typing import Any

import numpy as np

from graphrec.config import Config, ConfigSource, configure
from graphrec.data.catalogue import titles_of, with_features
from graphrec.data.describing import described
from graphrec.data.interactions import Interactions
from graphrec.data.splits import split
from graphrec.data.vocabulary import UNKNOWN
from graphrec.models.recipes import TrainingData
from graphrec.serving.recommender import Recommender
from graphrec.serving.trained import Summary, Trained
from graphrec.training.fitting import EPOCHS_WITHOUT_VALIDATION, fitter_for

logger = logging.getLogger("graphrec")

MANY_NEW_ITEMS = 0.2


def train(
    log: Any,
    model: str | None = None,
    embedding: str | None = None,
    *,
    items: Any = None,
    users: Any = None,
    seed: int | None = None,
    device: str | None = None,
    config: ConfigSource = None,
) -> Recommender:
    """Pick the number of epochs on held-out events, then fit on every event.

    `log` is `Interactions` or anything that `read` takes. `items` and `users` are files or tables
    of features. `config` is a YAML file or a mapping such as `{"graph.k": 16}`; the other arguments
    override it.
    """
    settings = configure(config, model=model, embedding=embedding, seed=seed, device=device)
    settings = settings.spelled_out()
    if settings.takes_embedding:
        from graphrec.nn.devices import pick_device  # the other models need no torch

        pick_device(settings.device)
    elif settings.embedding.name != Config().embedding.name:
        logger.warning(f"{settings.model.name} takes no embedding")
    log = with_features(log, settings, items, users)
    settings = configure(settings, {"read": log.origin.settings})
    if not settings.takes_embedding and (log.features.users or log.rows.columns):
        logger.warning(f"{settings.model.name} uses no features")

    kind, validation = None, None
    # A model that holds events out by itself needs no split, unless one is asked for.
    by_itself = settings.model_recipe().validates_itself or not settings.takes_embedding
    if settings.split != "auto" if by_itself else settings.training.epochs is None:
        kind, epochs, validation = _rehearse(log, settings)
        settings = configure(settings, {"training.epochs": epochs or None})

    log = described(log) if settings.takes_embedding else log
    data = TrainingData(log, settings)
    fitter = fitter_for(data)
    final = fitter.fit()
    if validation is None and final.validation is not None:
        kind, validation = "latest", final.validation
    epochs = final.epoch and (settings.training.epochs or final.epoch)
    calibrated = settings.is_ranker and log.has_real_negatives and "weight" not in log.fields
    summary = Summary(epochs, kind, fitter.metric, validation, log.repeat_rate, calibrated)
    titles = titles_of(log.features.titles, log.items)
    trained = Trained(settings, summary, log, data.graph, fitter.arrays(), titles, log.profiles)
    return Recommender(trained, settings.device)


def _rehearse(log: Interactions, config: Config) -> tuple[str | None, float, float | None]:
    """The split that was used, the best number of epochs on it, and the validation metric there."""
    parts = split(log, config.split)
    events = parts.validation.pairs if config.is_ranker else parts.validation.events
    if not events or (len(parts.train.rows) == len(parts.train.users) and not log.impressions):
        logger.warning("too few events to validate on; set training.epochs to choose their number")
        return None, config.training.epochs or EPOCHS_WITHOUT_VALIDATION, None
    if (cold := np.mean(events.examples.candidates[:, 0] == UNKNOWN)) > MANY_NEW_ITEMS:
        logger.warning(
            f"{cold:.0%} of validation events are on items newer than the training events, "
            "which ids cannot rank; --split last validates on known items"
        )
    peak = fitter_for(TrainingData(parts.train, config)).fit(parts.validation)
    return parts.kind, peak.epoch, peak.validation
