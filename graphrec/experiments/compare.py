"""Models and embeddings side by side, on the same held-out events."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from graphrec import registry
from graphrec.config import Choice, Config, ConfigSource
from graphrec.data.io.catalogue import with_features
from graphrec.data.splits import Split, split
from graphrec.errors import GraphrecError
from graphrec.evaluation.evaluator import popularity_auc
from graphrec.evaluation.intervals import Gain, auc_gain, mean_gain
from graphrec.evaluation.retrieval import CUTOFFS, NDCG, discounts, rank_events, ranking_metrics
from graphrec.experiments.report.facts import BASELINE, ReportFacts
from graphrec.experiments.report.page import check_report, write_report
from graphrec.experiments.results import Cell, Comparison
from graphrec.experiments.runs import Run, RunCache, Task, run
from graphrec.files import check_target
from graphrec.models.recipes import AUC
from graphrec.models.resolve import configure, embedding_recipe, is_ranker, resolve, user_settings
from graphrec.models.training_data import TrainingData
from graphrec.recall.popularity import Popular
from graphrec.settings import Settings
from graphrec.tasks import TaskRunner, run_serially
from graphrec.training.fitting import check_model_fits, require_unseen
from graphrec.training.unused import refuse_unused, unused_in_comparing

logger = logging.getLogger("graphrec")

DEFAULT_MODEL = "din"

Grid = dict[tuple[str, str], Config]  # by model and embedding


def compare(
    log: Any,
    models: Sequence[str] | None = None,
    embeddings: Sequence[str] | None = None,
    *,
    items: Any = None,
    users: Any = None,
    seeds: int = 3,
    catalogue: bool = False,
    report: str | PathLike[str] | None = None,
    config: ConfigSource = None,
    cache: str | PathLike[str] | None = None,
    spread: TaskRunner = run_serially,
) -> Comparison:
    """Train every model with every embedding, stop each on validation, and score it on test.

    Args:
        log: `Interactions`, or anything that `read` takes.
        models: names of models. The default is the configured model, or else `din`.
        embeddings: names of embeddings. By default a ranker is tried with `plain`, `plain-l2` and
            the configured embedding, and a retriever with the configured one alone.
        items: a file or table of item features.
        users: a file or table of user features.
        seeds: how many times to train each pair, with consecutive seeds.
        catalogue: also rank test events against the whole catalogue. This is always done if any
            model is a retriever.
        report: an HTML file to write.
        config: a YAML file or a mapping of settings. A `model.*` or `embedding.*` setting applies
            to those that have it.
        cache: a folder in which finished runs are kept, so that they are not repeated.
        spread: the `TaskRunner` that executes the runs. By default they run in turn, in this
            process.

    Returns:
        A `Comparison`, with a cell of test metrics for each pair of model and embedding.

    Example:
        >>> result = graphrec.compare("events.csv", ["din"], ["plain", "res"], seeds=2)
        >>> {cell.embedding: cell.metrics["auc"] for cell in result.cells}
    """
    base = configure({"model": DEFAULT_MODEL}, user_settings(config))
    grid = grid_of(base, names_in(models) or [base.model.name], names_in(embeddings))
    experiment = Experiment.of(
        log, items, users, base, grid, seeds, catalogue, report, cache, spread
    )
    runs = experiment.run(experiment.tasks(detailed=report is not None))
    comparison = experiment.comparison(runs)
    experiment.write(ReportFacts(comparison, experiment.by_cell(runs), experiment.parts, base))
    return comparison


@dataclass(frozen=True, eq=False)
class Experiment:
    """Runs a grid of configs on one split, and summarises the results.

    Attributes:
        kept: the cache of finished runs, if there is one.
        spread: executes the runs, in this process or on workers.
    """

    parts: Split
    grid: Grid
    seeds: int
    catalogue: bool
    report: Path | None
    kept: RunCache | None
    spread: TaskRunner

    @classmethod
    def of(
        cls,
        log: Any,
        items: Any,
        users: Any,
        base: Config,
        grid: Grid,
        seeds: int,
        catalogue: bool,
        report: str | PathLike[str] | None,
        cache: str | PathLike[str] | None,
        spread: TaskRunner,
    ) -> "Experiment":
        """Read and split the log, and check every config against it before any training."""
        if seeds < 1:
            raise GraphrecError(f"seeds must be at least 1, not {seeds}")
        if page := None if report is None else Path(report):
            check_report(page)
        catalogue = catalogue or not all(is_ranker(cell) for cell in grid.values())
        log = with_features(log, base, items, users)
        if page:
            check_target(page, [*log.origin.files, *log.features.files])
        refuse_unused(base, (unused_in_comparing(cell, log) for cell in grid.values()))
        parts = split(log, base.split)
        for with_negatives in {is_ranker(cell) for cell in grid.values()} | {not catalogue}:
            parts.require_held_out(with_negatives)
        for cell in grid.values():
            require_unseen(log, parts.train, cell)
            if spread is run_serially:
                check_model_fits(parts.train, cell)
        recipes = {cell.embedding.name: embedding_recipe(cell) for cell in grid.values()}
        for recipe in recipes.values():
            recipe.check(parts.train)
        # Workers may have other devices, so their runs are kept apart.
        scope = f"{log.fingerprint()} {catalogue} {spread is run_serially}"
        kept = None if cache is None else RunCache(Path(cache), scope)
        return cls(parts, grid, seeds, catalogue, page, kept, spread)

    def tasks(self, detailed: bool) -> dict[Any, Task]:
        """Return a task for each (cell, seed number). Only a cell's first is ever `detailed`."""
        return {
            (cell, n): Task(resolve(config, seed=config.seed + n), detailed=detailed and not n)
            for cell, config in self.grid.items()
            for n in range(self.seeds)
        }

    def run(self, tasks: Mapping[Any, Task]) -> dict[Any, Run]:
        """Run the tasks that are not in the cache, and return every task's run under its key.

        Tasks that would train the same model share one run, which is detailed if any of them is.
        """
        distinct = {t.identity: t for t in sorted(tasks.values(), key=lambda task: task.detailed)}
        runs, shared = {}, (self.parts, self.catalogue)
        for task in distinct.values():
            if self.kept and (finished := self.kept.get(task)):
                logger.info(f"{task.name}: kept from an earlier run")
                runs[task.identity] = finished
        left = [task for task in distinct.values() if task.identity not in runs]
        for task, finished in self.spread(_run, shared, left, ordered=False):
            runs[task.identity] = finished
            if self.kept:
                self.kept.put(task, finished)
            score = f"{finished.metric.upper()} {finished.validation:.4f}"
            logger.info(f"{task.name}: validation {score}, {finished.seconds:.0f} s")
        return {key: runs[task.identity] for key, task in tasks.items()}

    def by_cell(self, runs: Mapping[Any, Run]) -> dict[tuple[str, str], list[Run]]:
        return {cell: [runs[cell, n] for n in range(self.seeds)] for cell in self.grid}

    def comparison(self, runs: Mapping[Any, Run]) -> Comparison:
        parts, train = self.parts, self.parts.train
        events = {
            "train": len(train.rows),
            "validation": len(parts.validation),
            "test": len(parts.test),
            "test_cold_users": int(parts.test.cold_users.sum()),
            "test_cold_items": int(parts.test.cold_items.sum()),
        }
        by_cell = self.by_cell(runs)
        cells = [_cell(*names, by_cell, parts) for names in self.grid]
        facts = (train.has_real_negatives, not train.repeats_are_common)
        return Comparison(parts.kind, events, *facts, _popularity(parts, self.catalogue), cells)

    def write(self, facts: ReportFacts) -> None:
        if self.report:
            write_report(facts, self.report)
            logger.info(f"Wrote {self.report}")


def names_in(given: Sequence[str] | None) -> list[str]:
    """Return a list of names from a sequence, a comma-separated string or None."""
    return given.split(",") if isinstance(given, str) else list(map(str, given or ()))


def grid_of(base: Config, models: list[str], embeddings: list[str]) -> Grid:
    """Resolve a config for each (model, embedding). A model that takes none is paired with ""."""
    if embeddings and not any(registry.model_recipe(name).takes_embedding for name in models):
        raise GraphrecError(f"{models[0]} takes no embedding; leave it out")
    shared = {k: v for k, v in base.given.items() if not k.startswith(("model.", "embedding."))}
    grid = {}
    for model in _choices(base.model, models, registry.model_recipe):
        name, own = model["name"], base.embedding.name
        if not registry.model_recipe(name).takes_embedding:
            grid[name, ""] = resolve(shared, model=model)
            continue
        usual = [BASELINE, "plain-l2", own] if is_ranker(configure(model=name)) else [own]
        for embedding in _choices(base.embedding, embeddings or usual, registry.embedding_recipe):
            grid[name, embedding["name"]] = resolve(shared, model=model, embedding=embedding)
    return grid


def _choices(
    given: Choice, names: list[str], recipe_of: Callable[[str], type[Settings]]
) -> list[dict[str, Any]]:
    """Return, for each name, a mapping with the name and the given settings that its recipe has.

    A setting that no recipe has is passed to all of them, so that validation reports it.
    """
    fields = {name: recipe_of(name).model_fields.keys() for name in names}
    extra = given.settings.keys() - set().union(*fields.values())
    return [
        {"name": name, **{k: v for k, v in given.settings.items() if k in keys or k in extra}}
        for name, keys in fields.items()
    ]


def _run(shared: tuple[Split, bool], task: Task) -> Run:
    parts, catalogue = shared
    return run(parts, task.config, catalogue, task.share, task.detailed)


def _cell(
    model: str, embedding: str, runs: Mapping[tuple[str, str], list[Run]], parts: Split
) -> Cell:
    """Average one pair's runs over seeds, with its gain over the model's baseline embedding."""
    cell_runs = runs[model, embedding]
    metric, by_seed = cell_runs[0].metric, [each.metrics(parts) for each in cell_runs]
    values = [metrics[metric] for metrics in by_seed]
    baseline = runs.get((model, BASELINE)) if embedding != BASELINE else None
    return Cell(
        model,
        embedding,
        metrics={name: float(np.mean([each[name] for each in by_seed])) for name in by_seed[0]},
        metric=metric,
        by_seed=values,
        spread=float(np.std(values, ddof=1)) if len(values) > 1 else None,
        gain=_gain(cell_runs, baseline, parts) if baseline else None,
        validation=float(np.mean([each.validation for each in cell_runs])),
        epochs=float(np.mean([each.epochs for each in cell_runs])),
        seconds=float(np.mean([each.seconds for each in cell_runs])),
    )


def _gain(ours: list[Run], base: list[Run], parts: Split) -> Gain:
    if ours[0].metric == NDCG:
        ndcgs = np.array([discounts(each.rankings.ranks) for each in ours + base if each.rankings])
        return mean_gain(parts.test.events.users, ndcgs[: len(ours)] - ndcgs[len(ours) :])
    scores = [each.scores for each in ours + base]
    return auc_gain(parts.test.pairs, scores[: len(ours)], scores[len(ours) :])


def _popularity(parts: Split, catalogue: bool) -> dict[str, float]:
    """Return the test metrics of the baseline that scores each item by its popularity."""
    train, test, popular = parts.train, parts.test.events, Popular(parts.train.popularity())
    metrics = {AUC: popularity_auc(train, parts.test.pairs)}
    if catalogue:
        rankings = rank_events(popular, TrainingData(train, Config()), test.examples, max(CUTOFFS))
        metrics |= ranking_metrics(train, test, rankings)
    return metrics
