"""`train`, the Python entry point that turns a log into a model that is ready to use."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from graphrec.config import Config, ConfigSource
from graphrec.data.interactions import Interactions
from graphrec.data.io.catalogue import with_features
from graphrec.errors import GraphrecError
from graphrec.incremental.retrain import Retrain
from graphrec.models.resolve import embedding_recipe, model_recipe, resolve
from graphrec.persistence import store
from graphrec.persistence.artifact import Artifact
from graphrec.persistence.tombstones import Tombstones
from graphrec.serving.recommender import Recommender
from graphrec.training.checkpoints import key_of, run_folder
from graphrec.training.fit_model import fit_model
from graphrec.training.fitting import RunState
from graphrec.training.unused import refuse_unused, unused_in_training

logger = logging.getLogger("graphrec")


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
    """Train a model: pick the number of epochs on held-out events, then fit on every event.

    Args:
        log: `Interactions`, or anything that `read` takes.
        model: the name of a ranker or a retriever. The default is "pipeline".
        embedding: the name of an embedding, or a file of vectors. The default is "res".
        items: a file or table of item features.
        users: a file or table of user features.
        seed: the random seed.
        device: "auto", "cpu", "cuda" or "cuda:N".
        config: a YAML file or a mapping such as `{"graph.k": 16}`. The other arguments override it.
        output: a folder in which to keep checkpoints during training, and to save the model.
        resume: continue an interrupted run from its checkpoints in `output`.
        workers: processes that share each training step, such as `graphrec_ray.Workers`.

    Returns:
        The trained model, as a `Recommender`.

    Example:
        >>> model = graphrec.train("events.csv", "sasrec", output="model")
        >>> model.recommend("ann", k=10)
    """
    settings = resolve(config, model=model, embedding=embedding, seed=seed, device=device)
    if output is not None:
        store.check_destination(Path(output))
    elif resume:
        raise GraphrecError("resume needs the output folder of the interrupted run")
    if model_recipe(settings).learns and not workers:
        from graphrec.nn.devices import pick_device  # the other models need no torch

        pick_device(settings.device)
    log = with_features(log, settings, items, users)
    refuse_unused(settings, [unused_in_training(settings, log)])
    _require_use_of_inputs(settings, log, workers is not None)
    (recipe := embedding_recipe(settings)).check(log)
    files = [*log.features.files, *map(str, recipe.files())]
    log = replace(log, features=replace(log.features, files=files))
    log.edge_weights(settings.graph.half_life)  # fails early if the log cannot take a half-life
    if log.rows.time is None:
        logger.info("The log has no time column, so each user's events are in the file's order.")
    tombstones = Tombstones().with_ingested(log)

    def fitted(log: Interactions, checkpoints: Path | None) -> Artifact:
        work = partial(fit_model, log, settings, tombstones, RunState(checkpoints, bool(workers)))
        return workers(work) if workers else work()

    if output is None:
        artifact = fitted(log, None)
    else:
        retrain = Retrain(folder := Path(output).expanduser().absolute())
        key = key_of((log := retrain.allowed(log)).fingerprint(), settings)
        with run_folder(folder / store.TRAINING, key, resume) as checkpoints:
            artifact = retrain.save(fitted(log, checkpoints))
    return Recommender(artifact, "cpu" if workers else settings.device)


def _require_use_of_inputs(config: Config, log: Interactions, has_workers: bool) -> None:
    """Raise if a model with nothing to train is given workers or features that it would ignore."""
    if model_recipe(config).learns:
        return
    name, features = config.model.name, log.features
    if has_workers:
        raise GraphrecError(f"{name} is counted and not trained, so it takes no workers")
    if features.users or (features.items and features.titles is None):
        kind = "users" if features.users else "items, which have no titles"
        raise GraphrecError(f"{name} uses no features; leave out the file of {kind}")
    if log.rows.columns:  # a log that was read with them may also serve other models
        logger.warning(f"{name} uses no features")
