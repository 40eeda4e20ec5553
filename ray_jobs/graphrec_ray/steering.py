"""The searcher that proposes trials (Optuna), and the scheduler that stops them early (ASHA).

Both restore their state from the journal, the search's own record of its trials on disk.
"""

import json
import logging
from dataclasses import fields
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, IntDistribution
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from graphrec.errors import GraphrecError
from graphrec.models.resolve import resolve
from graphrec_ray.journal import Journal, Trial
from graphrec_ray.ray_internals import replay_trial
from graphrec_ray.space import Pick, Space, Values

logger = logging.getLogger("graphrec")

RANDOM_TRIALS = 8
_DRAWS = 100  # if this many random draws give nothing new, the space is used up
_REPORTED = {each.name for each in fields(Trial)}


class TrialSearcher(Searcher):
    """Proposes the settings of each trial, and records its results in the journal.

    Trials that an interruption cut short are run again first. A new search starts with the default
    settings, and Optuna's TPE sampler proposes the rest. Tune saves its own state only now and
    then, so it would lose trials if the driver were killed; the journal does not.
    """

    def __init__(self, journal: Journal, space: Space, limit: int | None, seed: int) -> None:
        super().__init__("score", "max")
        self.journal, self.space, self.limit = journal, space, limit
        self.waiting = [trial for trial in journal.trials if trial.state == "unfinished"]
        self.running: dict[str, Trial] = {}
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.seed = (seed + len(journal.trials)) % 2**32
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=self.seed)
        self.study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in journal.trials:
            self._learn_from(trial)

    @property
    def has_more(self) -> bool:
        return bool(self.waiting) or self.limit is None or len(self.journal.trials) < self.limit

    def suggest(self, trial_id: str) -> Any:
        if self.waiting:
            trial = self.waiting.pop(0)
        elif self.has_more and (settings := self._new_settings()):
            self.journal.trials.append(trial := Trial(len(self.journal.trials), settings))
            self.journal.write()
        else:
            return Searcher.FINISHED
        self.running[trial_id] = trial
        given = self.space.config(trial.settings).given
        return {"number": trial.number, "settings": json.dumps(given)}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        trial = self.running[trial_id]
        vars(trial).update({name: result[name] for name in _REPORTED & result.keys()})
        if "score" in result:
            trial.curve.append([result["epoch"], result["score"]])
            trial.score = None if result["interim"] else result["score"]

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if result:
            self.on_trial_result(trial_id, result)
        trial = self.running.pop(trial_id)
        if error:
            trial.error = "its worker died again and again, perhaps out of memory"
        if trial.error:
            trial.state, trial.score = "failed", None
        else:
            trial.state = "finished" if result and result["finished"] else "stopped"
        self.journal.write()
        self._learn_from(trial)
        figure = "" if trial.score is None else f", validation {trial.score:.4f}"
        summary = trial.error or f"after {trial.epoch:.3g} epochs and {trial.seconds:.0f} s{figure}"
        logger.info(f"trial {trial.number} {trial.state}: {summary}")

    def save(self, checkpoint_path: str) -> None:
        """Save nothing, because the journal already holds the searcher's state."""

    def _new_settings(self) -> Values | None:
        """Propose settings that no trial has had, or None if the space is used up."""
        if not self.journal.trials:
            return self.space.defaults
        tried = [self._resolved(trial.settings) for trial in self.journal.trials]
        at_random = optuna.create_study(sampler=optuna.samplers.RandomSampler(self.seed))
        for study in (self.study, *[at_random] * _DRAWS):
            settings = self.space.draw(_picker(asked := study.ask()))
            study.tell(asked, state=optuna.trial.TrialState.FAIL)  # its result comes by add_trial
            if self._resolved(settings) not in tried:
                return settings
        return None

    def _resolved(self, settings: Values) -> object:
        """Fill in the defaults, so that two trials with the same config compare equal."""
        try:
            return resolve(self.space.config(settings)).flat_values()
        except GraphrecError:  # settings that do not go together fail in their trial
            return settings

    def _learn_from(self, trial: Trial) -> None:
        """Tell Optuna an ended trial's best score, or the worst score so far if it has none."""
        scores = [each.score for each in self.journal.trials if each.score is not None]
        if trial.state in ("finished", "stopped") and scores:
            value = min(scores) if trial.score is None else trial.score
            params, dists = self.space.locate(trial.settings)
            outcome = optuna.trial.create_trial(params=params, distributions=dists, value=value)
            self.study.add_trial(outcome)


class EarlyStopping(ASHAScheduler):
    """ASHA early stopping: after ½, 2, 8, … epochs, only the best quarter of the trials continue.

    A trial also stops if its score has stopped improving and is below the best of any trial. Trial
    0, which has the default settings, is never stopped, so the winner is no worse than they are.
    """

    def __init__(self, journal: Journal) -> None:
        first_rung: Any = 0.5  # Ray declares an int, and takes any number
        super().__init__("epoch", "score", "max", 1000, first_rung, 4, stop_last_trials=False)
        self.lead = max((score for each in journal.trials for _, score in each.curve), default=0.0)
        for trial in journal.trials:
            if trial.state != "unfinished":
                results = ({"epoch": epoch, "score": score} for epoch, score in trial.curve)
                replay_trial(super(), f"past {trial.number}", results)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        verdict = super().on_trial_result(tune_controller, trial, result)
        self.lead = max(self.lead, result.get("score", 0))
        if result.get("stalled") and result["score"] < self.lead:
            verdict = self.STOP
        return self.CONTINUE if trial.config["number"] == 0 else verdict

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        """Leave a trial's final score out of ASHA's cut-offs.

        A pipeline's interim scores are those of its retrievers, so its final one is not comparable.
        """


def _picker(trial: optuna.Trial) -> Pick:
    def pick(name: str, dist: Any) -> Any:
        if isinstance(dist, CategoricalDistribution):
            return trial.suggest_categorical(name, dist.choices)
        suggest = trial.suggest_int if isinstance(dist, IntDistribution) else trial.suggest_float
        return suggest(name, dist.low, dist.high, log=dist.log)

    return pick
