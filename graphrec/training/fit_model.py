"""Fitting a model from a log and a config that have already been checked."""

import logging

import numpy as np

from graphrec.config import Config
from graphrec.data.fit_features import fit_features
from graphrec.data.interactions import Interactions
from graphrec.data.io.catalogue import titles_of
from graphrec.data.splits import split
from graphrec.data.vocabulary import UNKNOWN
from graphrec.models.resolve import embedding_recipe, is_ranker, model_recipe
from graphrec.models.training_data import TrainingData
from graphrec.persistence.artifact import Artifact, Summary
from graphrec.persistence.migrations import POPULARITY
from graphrec.persistence.tombstones import Tombstones
from graphrec.training.fitting import (
    LEAKY_VECTORS_WARNING,
    LOCAL_RUN,
    RunState,
    check_model_fits,
    epochs_without_validation,
    fitter_for,
)

logger = logging.getLogger("graphrec")

MANY_NEW_ITEMS = 0.2


def fit_model(
    log: Interactions, config: Config, tombstones: Tombstones, run: RunState = LOCAL_RUN
) -> Artifact:
    """Pick the number of epochs on held-out events, if need be, and then fit on every event."""
    config = config.with_values({"read": log.origin.settings})  # updates reuse these settings
    recipe, kind, validation = model_recipe(config), None, None
    check_model_fits(log, config)
    if config.split != "auto" or (recipe.needs_validation and not config.training.epochs):
        kind, epochs, validation = _select_epochs(log, config, run)
        if recipe.learns and not config.training.epochs:
            config = config.with_values({"training.epochs": epochs or None})

    log = fit_features(log) if recipe.takes_embedding else log
    fitter = fitter_for(data := TrainingData(log.collapsed(), config), run)
    final = fitter.fit()
    if validation is None and final.validation is not None:
        kind, validation = "latest", final.validation
    epochs = final.epoch and (config.training.epochs or final.epoch)
    calibrated = is_ranker(config) and log.has_real_negatives and log.rows.weight is None
    summary = Summary(
        epochs, kind, recipe.metric, validation, log.repeat_rate, calibrated, log.latest_time
    )
    arrays = fitter.arrays() | {POPULARITY: data.popularity}
    titles = titles_of(log.features.titles, log.items)
    return Artifact(config, summary, log, data.graph, arrays, titles, tombstones)


def _select_epochs(
    log: Interactions, config: Config, run: RunState
) -> tuple[str | None, float, float | None]:
    """Train on a split of the log, to find how many epochs validate best.

    Returns the kind of split, the number of epochs and the validation metric. If the log cannot be
    validated on, it warns and returns (None, `epochs_without_validation`, None).
    """
    parts = split(log, config.split)
    events = parts.validation.pairs if is_ranker(config) else parts.validation.events
    one_event_each = len(parts.train.rows) == len(parts.train.users)
    has_no_histories = one_event_each and not log.rows.are_impressions
    if not events or has_no_histories:
        logger.warning("too few events to validate on; set training.epochs to choose their number")
        return None, epochs_without_validation(config), None
    if embedding_recipe(config).leaks_held_out(log, parts.train):
        logger.warning(LEAKY_VECTORS_WARNING)
        return None, epochs_without_validation(config), None
    if (cold := np.mean(events.examples.candidates[:, 0] == UNKNOWN)) > MANY_NEW_ITEMS:
        logger.warning(
            f"{cold:.0%} of validation events are on items newer than the training events, "
            "which ids cannot rank; --split last validates on known items"
        )
    best = fitter_for(TrainingData(parts.train, config), run).fit(parts.validation)
    return parts.kind, best.epoch, best.validation
