"""A hyperparameter search, from a log to a folder with the winning model."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from filelock import FileLock, Timeout
from ray import tune as ray_tune

from graphrec.config import FILE_GROUPS, Config, ConfigSource, flat
from graphrec.data.interactions import Interactions
from graphrec.data.io.catalogue import with_features
from graphrec.data.splits import Split, split
from graphrec.errors import GraphrecError
from graphrec.evaluation.retrieval import NDCG
from graphrec.experiments.refit_best import refit_best
from graphrec.files import replacing
from graphrec.incremental.retrain import Retrain
from graphrec.models.recipes import AUC
from graphrec.models.resolve import configure, is_ranker, model_recipe, resolve
from graphrec.persistence import store
from graphrec.training.fitting import require_unseen
from graphrec.training.unused import reason_for, refuse_unused, unused_in_training
from graphrec_ray import report
from graphrec_ray.cluster import connect, environment
from graphrec_ray.fan_out import RETRIES, OverRay
from graphrec_ray.journal import Journal, Trial
from graphrec_ray.ray_internals import QUIET_TUNE
from graphrec_ray.resources import Resources
from graphrec_ray.space import Space
from graphrec_ray.steering import EarlyStopping, TrialSearcher
from graphrec_ray.trial import Trials

logger = logging.getLogger("graphrec")

DEFAULT_TRIALS = 24
CONFIG, TABLE, PLOT = "config.yaml", "trials.csv", "search.png"


@dataclass(frozen=True)
class Search:
    """The result of `tune`. `config` retrains the winner, and `test` holds its test metrics."""

    metric: str
    trials: list[Trial]
    winner: Trial
    config: Config
    test: dict[str, float]
    importances: dict[str, float]


def tune(
    log: Any,
    folder: str | PathLike[str],
    *,
    space: ConfigSource = None,
    trials: int | None = None,
    minutes: float | None = None,
    cpus_per_trial: int = 1,
    gpus_per_trial: float | None = None,
    address: str | None = None,
    resume: bool = False,
    items: Any = None,
    users: Any = None,
    config: ConfigSource = None,
) -> Search:
    """Search on validation events, test the winner once, and save it as fitted on every event.

    What `config` sets is held fixed, and `space` overrides the models' own spaces. The search ends
    at `trials` in all or after `minutes`; with neither, at 24 trials.
    """
    base, folder = configure(config), Path(folder).expanduser().resolve()
    options = Space(base, space)
    if (trials is not None and trials < 1) or (minutes is not None and not minutes > 0):
        raise GraphrecError("a search needs at least one trial, and some time")
    limit = trials or (None if minutes else DEFAULT_TRIALS)
    _check_folder(folder, resume)
    retrain = Retrain(folder)
    log = retrain.allowed(with_features(log, base, items, users))
    parts, first = split(log, base.split), options.config(options.defaults)
    parts.require_held_out(with_negatives=is_ranker(first))
    choices = [resolve(options.config(names)) for names in options.pairs]
    searched = dict.fromkeys(options.given, "searched")
    refuse_unused(options.base | searched, (unused_in_training(each, log) for each in choices))
    for each in choices:
        require_unseen(log, parts.train, each)

    with connect(address):
        resources = Resources.for_cluster(cpus_per_trial, gpus_per_trial, base.device)
        logger.info(f"Each trial takes {resources}, so {resources.slots()} run at once.")
        with _journal(folder, log, options) as journal:
            searcher = TrialSearcher(journal, options, limit, base.seed)
            if searcher.has_more:
                _run_trials(parts, searcher, resources, minutes)
            winner = _winner(journal)
            settings = _for_training(options.config(winner.settings), winner, log)
            logger.info(f"Trial {winner.number} is fitted on every event.")
            key = settings.model_dump_json(exclude={"device", *FILE_GROUPS})
            untested = None if journal.tested.get("config") == key else parts
            test, trained = refit_best(log, untested, settings, OverRay(resources))
            retrain.save(trained)
            test = test or journal.tested["metrics"]
            journal.tested = {"config": key, "metrics": test}
            journal.write()
            metric, shares = AUC if is_ranker(first) else NDCG, report.importances(searcher.study)
            found = Search(metric, journal.trials, winner, settings, test, shares)
            _write_reports(found, folder)
    return found


def _check_folder(folder: Path, resume: bool) -> None:
    """Refuse a folder whose files would be overwritten, or that holds a search not resumed."""
    store.check_destination(folder)
    if (folder / store.SEARCH / "journal.json").exists():
        if not resume:
            raise GraphrecError(f"{folder} holds a search; pass --resume, or use another folder")
    elif taken := next((name for name in (CONFIG, TABLE, PLOT) if (folder / name).exists()), None):
        raise GraphrecError(f"{folder / taken} would be overwritten; use another folder")
    elif resume:
        logger.info(f"{folder} holds no search to resume, so one starts.")


@contextmanager
def _journal(folder: Path, log: Interactions, space: Space) -> Iterator[Journal]:
    """Lock the search's folder, and yield its journal: a new one, or a saved one that matches."""
    (state := folder / store.SEARCH).mkdir(parents=True, exist_ok=True)
    # The hardware may change between runs, and the events are known by their digest.
    unimportant = ("device", "read", "items")
    base = {key: value for key, value in space.base.items() if key.split(".")[0] not in unimportant}
    identity = {"log": log.fingerprint(), "config": base, "space": space.names | space.given}
    journal = Journal(state / "journal.json", json.loads(json.dumps(identity)))
    try:
        lock = FileLock(state / "lock").acquire(blocking=False)
    except Timeout:
        raise GraphrecError(f"a search is running in {folder}") from None
    with lock:
        if journal.path.exists():
            saved = Journal.read(journal.path)
            differing = (key for key in identity if saved.identity[key] != journal.identity[key])
            if other := next(differing, None):
                raise GraphrecError(
                    f"the search in {folder} had another {other}; use another folder"
                )
            journal = saved
        yield journal


def _run_trials(
    parts: Split, searcher: TrialSearcher, resources: Resources, minutes: float | None
) -> None:
    """Run Ray Tune until the searcher has no more trials or the time is up."""

    def graphrec_trial(proposal: dict[str, Any], trials: Trials) -> None:
        trials.run_or_report(configure(json.loads(proposal["settings"])))

    checkpoints = searcher.journal.path.parent / "checkpoints"
    sharing = ray_tune.with_parameters(graphrec_trial, trials=Trials(parts, checkpoints))
    steering = ray_tune.TuneConfig(
        search_alg=searcher,
        scheduler=EarlyStopping(searcher.journal),
        num_samples=-1,
        time_budget_s=minutes and 60 * minutes,
        reuse_actors=True,
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    switches = {
        **QUIET_TUNE,
        "TUNE_DISABLE_SIGINT_HANDLER": "1",
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
        "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a failed trial reports no score
        # A pending trial was proposed without the latest results, so keep them few.
        "TUNE_MAX_PENDING_TRIALS_PG": str(1 + resources.slots() // 4),
    }
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the journal has each failure
    with TemporaryDirectory(prefix="graphrec-tune-") as scratch, environment(switches):
        retries = ray_tune.FailureConfig(max_failures=RETRIES)
        ray_tune.Tuner(
            ray_tune.with_resources(sharing, {"cpu": resources.cpus, "gpu": resources.gpus}),
            tune_config=steering,
            run_config=ray_tune.RunConfig(storage_path=scratch, failure_config=retries, verbose=0),
        ).fit()
    if not any(trial.state == "unfinished" for trial in searcher.journal.trials):
        shutil.rmtree(checkpoints)
    searcher.journal.write()


def _winner(journal: Journal) -> Trial:
    if winner := journal.winner:
        return winner
    if failed := next((trial for trial in journal.trials if trial.error), None):
        raise GraphrecError(f"no trial gave a score; trial {failed.number} failed: {failed.error}")
    raise GraphrecError("no trial gave a score in the time; pass --resume with more --minutes")


def _for_training(config: Config, winner: Trial, log: Interactions) -> Config:
    """The winner's settings with its number of epochs, so that `train` need not select one."""
    unused = unused_in_training(resolve(config), log)  # settings meant for other trials' models
    config = configure({k: v for k, v in flat(config).items() if not reason_for(k, unused)})
    if not model_recipe(config).needs_validation:
        return resolve(config, split="auto")
    return resolve(config, {"training.epochs": winner.peak_epoch or 1}, split="auto")


def _write_reports(search: Search, folder: Path) -> None:
    with replacing(folder / CONFIG) as partial:
        partial.write_text(yaml.safe_dump(search.config.model_dump(mode="json"), sort_keys=False))
    report.write_table(search.trials, folder / TABLE)
    report.write_plot(search.trials, search.importances, search.metric, folder / PLOT)
