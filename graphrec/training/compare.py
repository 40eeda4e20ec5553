"""Models and embeddings side by side, on the same held-out events."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from graphrec import registry
from graphrec.config import Choice, Config, ConfigSource, configure
from graphrec.data.reading import as_log
from graphrec.data.splits import HeldOut, Split, split
from graphrec.errors import GraphrecError
from graphrec.evaluation.evaluator import evaluate, popularity_auc
from graphrec.evaluation.intervals import Gain, auc_gain
from graphrec.settings import Settings
from graphrec.training.runs import Run, RunCache, run

logger = logging.getLogger("graphrec")

BASELINE = "plain"


@dataclass(frozen=True)
class Cell:
    """One model with one embedding. Metrics are on test events; figures are means over seeds."""

    model: str
    embedding: str
    metrics: dict[str, float]
    auc_by_seed: list[float]
    auc_spread: float | None
    gain: Gain | None
    validation_auc: float
    epochs: float
    seconds: float


@dataclass(frozen=True)
class Comparison:
    split: str
    events: dict[str, int]
    popularity_auc: float
    cells: list[Cell]


def compare(
    log: Any,
    models: Sequence[str] | None = None,
    embeddings: Sequence[str] | None = None,
    *,
    seeds: int = 3,
    config: ConfigSource = None,
    cache: str | PathLike[str] | None = None,
) -> Comparison:
    """Train every model with every embedding, stop each on validation, and score it on test.

    By default the configured model is tried with `plain`, `plain-l2` and the configured
    embedding. A setting of models or embeddings applies to those that have it. Finished runs are
    kept in the folder `cache`, if one is given, and are not repeated.
    """
    base = configure(config)
    if seeds < 1:
        raise GraphrecError(f"seeds must be at least 1, not {seeds}")
    grid = _grid(
        base, models or [base.model.name], embeddings or [BASELINE, "plain-l2", base.embedding.name]
    )
    log = as_log(log, base.read)
    parts = split(log, base.split)
    if not parts.validation or not parts.test:
        raise GraphrecError(
            f"the {parts.kind!r} split of {log} leaves nothing to validate or test on; "
            "it takes users with three or more events, and items that they have not had"
        )
    kept = None if cache is None else RunCache(Path(cache), log.fingerprint())
    runs = {
        names: [_run(parts, configure(cell, seed=base.seed + n), kept) for n in range(seeds)]
        for names, cell in grid.items()
    }
    events = {
        "train": len(parts.train),
        "validation": len(parts.validation),
        "test": len(parts.test),
        "test_cold_users": int(parts.test.cold_users.sum()),
        "test_cold_items": int(parts.test.cold_items.sum()),
    }
    cells = [_cell(model, embedding, runs, parts.test) for model, embedding in grid]
    return Comparison(parts.kind, events, popularity_auc(parts.train, parts.test), cells)


def _grid(
    base: Config, models: Sequence[str], embeddings: Sequence[str]
) -> dict[tuple[str, str], Config]:
    pairs = product(
        _choices(base.model, models, registry.rankers.__getitem__),
        _choices(base.embedding, embeddings, registry.embedding_recipe),
    )
    return {
        (m.name, e.name): base.model_copy(update={"model": m, "embedding": e}).spelled_out()
        for m, e in pairs
    }


def _choices(
    given: Choice, names: Sequence[str], recipe_of: Callable[[str], type[Settings]]
) -> list[Choice]:
    """Each name with the settings that it has. One that none has stays in, to be reported."""
    fields = {
        name: recipe_of(name).model_fields.keys()
        for name in (names.split(",") if isinstance(names, str) else map(str, names))
    }
    strays = given.settings.keys() - set().union(*fields.values())
    return [
        Choice(name=name, **{k: v for k, v in given.settings.items() if k in own or k in strays})
        for name, own in fields.items()
    ]


def _run(parts: Split, config: Config, kept: RunCache | None) -> Run:
    title = f"{config.model.name} + {config.embedding.name}, seed {config.seed}"
    if kept and (finished := kept.get(config)):
        logger.info(f"{title}: kept from an earlier run")
        return finished
    finished = run(parts, config)
    if kept:
        kept.put(config, finished)
    logger.info(f"{title}: validation AUC {finished.validation_auc:.4f}, {finished.seconds:.0f} s")
    return finished


def _cell(
    model: str, embedding: str, runs: Mapping[tuple[str, str], list[Run]], test: HeldOut
) -> Cell:
    own = runs[model, embedding]
    logits = [each.test_logits for each in own]
    by_seed = [evaluate(test, each) for each in logits]
    aucs = [metrics["auc"] for metrics in by_seed]
    gain = None
    if embedding != BASELINE and (baseline := runs.get((model, BASELINE))):
        gain = auc_gain(test.examples, logits, [each.test_logits for each in baseline])
    return Cell(
        model,
        embedding,
        metrics={name: float(np.mean([each[name] for each in by_seed])) for name in by_seed[0]},
        auc_by_seed=aucs,
        auc_spread=float(np.std(aucs, ddof=1)) if len(aucs) > 1 else None,
        gain=gain,
        validation_auc=float(np.mean([each.validation_auc for each in own])),
        epochs=float(np.mean([each.epochs for each in own])),
        seconds=float(np.mean([each.seconds for each in own])),
    )
