"""From a log to a model that is ready to use."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from graphrec.config import Config, ConfigSource, configure
from graphrec.data.features.fitting import fit_features
from graphrec.data.interactions import Interactions
from graphrec.data.io.catalogue import titles_of, with_features
from graphrec.data.splits import split
from graphrec.data.vocabulary import UNKNOWN
from graphrec.errors import GraphrecError
from graphrec.incremental.retrain import Retrain
from graphrec.models.recipes import TrainingData
from graphrec.persistence import store
from graphrec.persistence.artifact import POPULARITY, Artifact, Summary
from graphrec.persistence.tombstones import Tombstones
from graphrec.serving.recommender import Recommender
from graphrec.training.checkpoints import key_of, run_folder
from graphrec.training.fitting import (
    VECTORS_KNOW_THE_LOG,
    epochs_without_validation,
    fitter_for,
    require_room,
)
from graphrec.training.unused import refuse_unused, unused_in_training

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
    output: str | PathLike[str] | None = None,
    resume: bool = False,
    workers: Callable[[Callable[[], Any]], Any] | None = None,
) -> Recommender:
    """Pick the number of epochs on held-out events, then fit on every event.

    `log` is `Interactions` or anything that `read` takes. `items` and `users` are files or tables
    of features. `config` is a YAML file or a mapping such as `{"graph.k": 16}`; the other arguments
    override it. Given a folder as `output`, training keeps checkpoints in it, from which `resume`
    goes on after an interruption, and saves the model there. `workers`, such as
    `graphrec_ray.Workers`, share each step.
    """
    given = configure(config, model=model, embedding=embedding, seed=seed, device=device)
    settings = given.spelled_out()
    if output is not None:
        store.check_destination(Path(output))
    elif resume:
        raise GraphrecError("resume needs the output folder of the interrupted run")
    if settings.takes_embedding and not workers:
        from graphrec.nn.devices import pick_device  # the other models need no torch

        pick_device(settings.device)
    log = with_features(log, settings, items, users)
    refuse_unused(given, [unused_in_training(settings, log)])
    _require_use_of_inputs(settings, log, workers is not None)
    settings.embedding_recipe().check(log)
    settings, files = with_reading(settings, log), settings.embedding_recipe().files()
    log = log.with_features(replace(log.features, files=[*log.features.files, *map(str, files)]))
    log.edge_weights(settings.graph.half_life)  # to refuse now what cannot decay
    if "time" not in log.fields:
        logger.info("The log has no time column, so each user's events are in the file's order.")

    tombstones = Tombstones().noting(log)

    def fitted(log: Interactions, checkpoints: Path | None) -> Artifact:
        data = TrainingData(
            log, settings, checkpoints=checkpoints, is_distributed=workers is not None
        )
        work = partial(fit_model, data, tombstones)
        return workers(work) if workers else work()

    if output is None:
        trained = fitted(log, None)
    else:
        retrain = Retrain(folder := Path(output).expanduser().absolute())
        key = key_of((log := retrain.allowed(log)).fingerprint(), settings)
        with run_folder(folder / store.TRAINING, key, resume) as checkpoints:
            trained = retrain.save(fitted(log, checkpoints))
    return Recommender(trained, "cpu" if workers else settings.device)


def with_reading(config: Config, log: Interactions) -> Config:
    """With the settings that the log was read with, which an update reads later logs with."""
    return configure(config, {"read": log.origin.settings})


def _require_use_of_inputs(config: Config, log: Interactions, has_workers: bool) -> None:
    if config.model_recipe().learns():
        return
    name, features = config.model.name, log.features
    if has_workers:
        raise GraphrecError(f"{name} is counted and not trained, so it takes no workers")
    if features.users or (features.items and features.titles is None):
        kind = "users" if features.users else "items, which have no titles"
        raise GraphrecError(f"{name} uses no features; leave out the file of {kind}")
    if log.rows.columns:  # a log that was read with them may also serve other models
        logger.warning(f"{name} uses no features")


def fit_model(data: TrainingData, tombstones: Tombstones) -> Artifact:
    """All of training, once the log and the settings have been checked."""
    log, settings, kind, validation = data.log, data.config, None, None
    require_room(log, settings)
    # A model that holds events out by itself needs no split, unless one is asked for.
    by_itself = settings.model_recipe().validates_itself or not settings.takes_embedding
    if settings.split != "auto" or not (by_itself or settings.training.epochs):
        kind, epochs, validation = _select_epochs(data)
        if settings.takes_embedding and not settings.training.epochs:
            settings = configure(settings, {"training.epochs": epochs or None})

    log = fit_features(log) if settings.takes_embedding else log
    data = replace(data, log=log.collapsed(), config=settings)
    fitter = fitter_for(data)
    final = fitter.fit()
    if validation is None and final.validation is not None:
        kind, validation = "latest", final.validation
    epochs = final.epoch and (settings.training.epochs or final.epoch)
    calibrated = settings.is_ranker and log.has_real_negatives and "weight" not in log.rows.fields
    summary = Summary(epochs, kind, fitter.metric, validation, log.repeat_rate, calibrated)
    titles = titles_of(log.features.titles, log.items)
    arrays = fitter.arrays() | {POPULARITY: data.popularity}
    return Artifact(settings, summary, log, data.graph, arrays, titles, tombstones)


def _select_epochs(data: TrainingData) -> tuple[str | None, float, float | None]:
    """The split that was used, the best number of epochs on it, and the validation metric there."""
    log, config = data.log, data.config
    parts = split(log, config.split)
    events = parts.validation.pairs if config.is_ranker else parts.validation.events
    if not events or (len(parts.train.rows) == len(parts.train.users) and not log.impressions):
        logger.warning("too few events to validate on; set training.epochs to choose their number")
        return None, epochs_without_validation(config), None
    if config.takes_embedding and config.embedding_recipe().has_seen(log, parts.train):
        logger.warning(VECTORS_KNOW_THE_LOG)
        return None, epochs_without_validation(config), None
    if (cold := np.mean(events.examples.candidates[:, 0] == UNKNOWN)) > MANY_NEW_ITEMS:
        logger.warning(
            f"{cold:.0%} of validation events are on items newer than the training events, "
            "which ids cannot rank; --split last validates on known items"
        )
    peak = fitter_for(replace(data, log=parts.train)).fit(parts.validation)
    return parts.kind, peak.epoch, peak.validation
