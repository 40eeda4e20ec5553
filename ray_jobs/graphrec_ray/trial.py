"""Running one trial: the training loop, which reports to Tune at each evaluation."""

import os
import time
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import ray
from ray import tune

from graphrec.config import Config, ConfigSource
from graphrec.data.splits import Split, split
from graphrec.errors import GraphrecError
from graphrec.models.resolve import configure, model_recipe, resolve
from graphrec.models.training_data import TrainingData
from graphrec.training.checkpoints import Checkpoint, key_of
from graphrec.training.fitting import EvaluationResult, fitter_for
from graphrec_ray.resources import prepare_worker
from graphrec_ray.sharing import Shared, SharedCache

CHECKPOINT_SECONDS = 30.0


def trainable(
    log: Any, config: ConfigSource = None, *, checkpoints: str | PathLike[str] | None = None
) -> Callable[..., None]:
    """A trainable for `ray.tune.Tuner`, whose search space is any settings by their dotted keys.

    It reports `score`, the best validation figure so far, and `epoch`. The log is read and split
    here, and its test events are sent nowhere. Workers that see the folder `checkpoints` keep
    their progress in it.
    """
    from graphrec.data.io.reading import as_log  # workers need no DuckDB

    base = configure(config)
    trials = Trials(split(as_log(log, base.read), base.split), checkpoints)

    def graphrec_trial(settings: dict[str, Any], trials: Trials) -> None:
        trials.run(configure(base, settings))

    return tune.with_parameters(graphrec_trial, trials=trials)


class Trials:
    """Runs trials on workers, with the events, cache and checkpoint folder that they all share."""

    def __init__(self, parts: Split, checkpoints: str | PathLike[str] | None) -> None:
        self.events, self.cache = Shared((parts.train, parts.validation)), SharedCache()
        self.folder = Path.cwd()
        self.log_digest, self.checkpoint_seconds = parts.train.fingerprint(), CHECKPOINT_SECONDS
        self.checkpoints = None if checkpoints is None else Path(checkpoints).expanduser().resolve()
        if self.checkpoints:
            self.checkpoints.mkdir(parents=True, exist_ok=True)

    def run(self, config: Config) -> None:
        """Train one config, from its checkpoint if it has one, and report to Tune."""
        prepare_worker(self.folder)
        config, (log, validation) = resolve(config), self.events.value
        if not validation:
            raise GraphrecError("too few events to validate on")
        reporter = _Reporter(config, self.checkpoint_of(config), self.checkpoint_seconds)
        fitter = fitter_for(TrainingData(log, config, self._built_once))
        reporter.restore(fitter)
        reporter.finish(fitter.fit(validation, [reporter]))

    def run_or_report(self, config: Config) -> None:
        """Like `run`, but report an error as the trial's result, unless it is Ray's own.

        Such an error would only happen again on a retry, and catching it keeps the worker alive.
        """
        try:
            self.run(config)
        except Exception as error:
            if isinstance(error, ray.exceptions.RayError):
                raise
            kind = "" if isinstance(error, GraphrecError) else f"{type(error).__name__}: "
            tune.report({"error": " ".join(f"{kind}{error}".split())[:300], "done": True})

    def _built_once(self, data: TrainingData, name: str, build: Callable[[], Any]) -> Any:
        """Share what `build` returns among trials with the same log, seed and graph settings."""
        config = data.config
        return self.cache(f"{data.log.fingerprint()} {config.seed} {config.graph} {name}", build)

    def checkpoint_of(self, config: Config) -> Path | None:
        if not (self.checkpoints and self.checkpoints.is_dir()):
            return None
        return self.checkpoints / f"{key_of(self.log_digest, config)}.pt"


class _Reporter:
    """The training loop's hook, which saves checkpoints and reports each evaluation to Tune."""

    def __init__(self, config: Config, checkpoint: Path | None, period: float) -> None:
        # A pipeline's evaluations are those of its learned retrievers, on events of their own.
        self.is_interim = bool(model_recipe(config).part_configs(config))
        self.checkpoint = (
            Checkpoint(checkpoint, period) if checkpoint and not self.is_interim else None
        )
        self.started = time.time()
        self.waited = self.epoch = self.resumed_at = 0.0

    def restore(self, trainer: Any) -> None:
        if self.checkpoint and (snapshot := self.checkpoint.read()):
            self.resumed_at = trainer.restore(snapshot)

    def __call__(self, trainer: Any, check: EvaluationResult) -> None:
        if self.checkpoint:
            self.checkpoint(trainer, check)
        self.epoch = max(self.epoch, check.epoch)
        stalled = not self.is_interim and 2 * trainer.progress.stale >= trainer.settings.patience
        best = trainer.progress.best
        self._report(best, interim=self.is_interim, stalled=stalled, finished=False)

    def finish(self, peak: EvaluationResult) -> None:
        if self.checkpoint:
            self.checkpoint.path.unlink(missing_ok=True)
        self._report(peak, interim=False, finished=True, done=True)

    def _report(self, peak: EvaluationResult, **state: bool) -> None:
        now = time.time()
        metrics = {"score": peak.validation, "epoch": self.epoch, "peak_epoch": peak.epoch}
        location = {
            "worker": f"{ray.get_runtime_context().get_node_id()[:8]}/{os.getpid()}",
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES", ""),
        }
        times = {"started": self.started, "ended": now, "seconds": now - self.started - self.waited}
        tune.report(metrics | location | times | state | {"resumed_at": self.resumed_at})
        self.waited += time.time() - now
