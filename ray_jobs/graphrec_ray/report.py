"""A search's table and plot."""

import json
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import optuna
import pyarrow as pa
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from graphrec.data.io.writing import write_tables
from graphrec.files import replacing
from graphrec_ray.journal import Trial
from graphrec_ray.space import key_of

_LEADING = ("number", "state", "score", "peak_epoch", "epoch", "seconds")
_TRAILING = ("worker", "gpus", "error")
MIN_TRIALS_FOR_IMPORTANCE = 5


def write_table(trials: list[Trial], path: Path) -> None:
    """Write a row for each trial. A setting's cell is empty where it was left at its default."""
    keys = dict.fromkeys(key for trial in trials for key in trial.settings)
    columns = {name: [getattr(trial, name) for trial in trials] for name in _LEADING}
    for key in keys:
        columns[key] = [_cell(t.settings[key]) if key in t.settings else None for t in trials]
    columns |= {name: [getattr(trial, name) or None for trial in trials] for name in _TRAILING}
    write_tables([pa.table(columns)], path)


def importances(study: optuna.Study) -> dict[str, float]:
    """Each setting's share of what sets the best trials apart, by PED-ANOVA; largest first."""
    shares: Counter[str] = Counter()
    done = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    if len(done) >= MIN_TRIALS_FOR_IMPORTANCE and any(each.params for each in done):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of few trials
            by_name = optuna.importance.get_param_importances(study, evaluator=evaluator)
        for name, share in by_name.items():
            shares[key_of(name)] += share  # type: ignore[assignment]
    return dict(shares.most_common())


def write_plot(trials: list[Trial], shares: dict[str, float], metric: str, path: Path) -> None:
    """Plot the trials' scores in order, beside each setting's importance in `shares`."""
    figure = Figure(figsize=(11, 4), layout="constrained")
    progress, settings = figure.subplots(1, 2, width_ratios=(3, 2))
    scores = np.array([trial.score for trial in trials], float)
    for state, marker in (("finished", "o"), ("stopped", "x"), ("unfinished", "+")):
        numbers = [trial.number for trial in trials if trial.state == state]
        progress.plot(numbers, scores[numbers], marker, label=state)
    progress.plot(np.fmax.accumulate(scores), drawstyle="steps-post", label="best so far")
    progress.axhline(scores[0], color="grey", linestyle=":", label="defaults")
    progress.set(title="Progress", xlabel="trial", ylabel=f"validation {metric.upper()}")
    progress.xaxis.set_major_locator(MaxNLocator(integer=True))
    progress.legend()
    settings.barh(list(shares)[::-1], list(shares.values())[::-1])
    settings.set(title="What mattered" if shares else "Too few trials to say what mattered")
    with replacing(path) as partial:
        figure.savefig(partial, dpi=120)


def _cell(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
