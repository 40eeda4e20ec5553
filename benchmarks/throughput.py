"""Training speed of din with res-attention, against torch-rechub's DIN with a plain table.

Both get the same rows, widths, batch size and threads, and both do their own batching.
"""

import contextlib
import io
from itertools import islice
from statistics import median

import numpy as np
from harness import data_folder, describe_machine, events_of, padded_histories, report, seconds
from torch.utils.data import DataLoader
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models.ranking import DIN
from torch_rechub.trainers import CTRTrainer
from torch_rechub.utils.data import TorchDataset

import graphrec
from graphrec.config import configure
from graphrec.data.examples import Examples
from graphrec.data.splits import split
from graphrec.models.recipes import TrainingData
from graphrec.training.fitting import fitter_for
from graphrec.training.rankers import RankerTrainer

CONFIG = configure(model="din", embedding="res-attention", device="cpu")
WARM_UP_STEPS = 10


def warm_trainer(log: graphrec.Interactions) -> RankerTrainer:
    trainer = fitter_for(TrainingData(log, CONFIG))
    step_seconds(trainer, WARM_UP_STEPS)
    return trainer


def step_seconds(trainer: RankerTrainer, steps: int) -> float:
    """The mean time of a step, with its share of the shuffling, sampling and batching."""
    return seconds(lambda: list(map(trainer.step, islice(trainer.batches(), steps)))) / steps


def peer_step_seconds(trainer: RankerTrainer, steps: int) -> float:
    ranker, dim = CONFIG.model_recipe(), CONFIG.embedding_recipe().dim
    size = len(trainer.data.log.items) + 1
    model = DIN(
        features=[SparseFeature("constant", 1, dim)],  # it needs one; this evens the head's width
        history_features=[SequenceFeature("history", size, dim, "concat", shared_with="item")],
        target_features=[SparseFeature("item", size, dim)],
        mlp_params={"dims": list(ranker.hidden)},
        attention_mlp_params={"dims": [ranker.attention]},
    )
    peer = CTRTrainer(model, optimizer_params={"lr": CONFIG.training.learning_rate})

    def epoch(steps: int) -> float:
        rows = padded_rows(list(islice(trainer.batches(), steps)), ranker.max_history)
        loader = DataLoader(rows, CONFIG.training.batch_size, shuffle=True)
        with contextlib.redirect_stderr(io.StringIO()):
            return seconds(lambda: peer.train_one_epoch(loader)) / steps

    epoch(WARM_UP_STEPS)
    return epoch(steps)


def padded_rows(batches: list[Examples], width: int) -> TorchDataset:
    """Our rows as the peer takes them: one for each candidate, with 0 as padding."""
    blocks = [padded_histories(batch, width) for batch in batches]
    items = np.concatenate([batch.candidates.ravel() + 1 for batch in batches])
    columns = {"history": np.concatenate(blocks), "item": items, "constant": np.zeros_like(items)}
    return TorchDataset(columns, np.concatenate([batch.labels().ravel() for batch in batches]))


def race(name: str, trainer: RankerTrainer, steps: int, peer_steps: int, target: float) -> None:
    ours, theirs = step_seconds(trainer, steps), peer_step_seconds(trainer, peer_steps)
    rows = CONFIG.training.batch_size
    detail = f"{rows / ours:,.0f} against {rows / theirs:,.0f} rows/s"
    report(f"{name}, times torch-rechub", theirs / ours, "≥", target, detail)


def simulated(items: int) -> RankerTrainer:
    """Nine events a user, as in beauty, and a hundred items a domain."""
    shape = {"events": 10 * items, "items": items, "domains": items // 100, "events_per_user": 9}
    return warm_trainer(graphrec.Simulator(**shape).log())


def main() -> None:
    data = data_folder(__doc__)
    describe_machine()
    for name, target in (("beauty", 5), ("ml-1m", 2)):
        trainer = warm_trainer(split(graphrec.read(events_of(data, name)), "last").train)
        race(name, trainer, trainer.steps_per_epoch, trainer.steps_per_epoch, target)

    small, large = simulated(12_000), simulated(2_020_000)  # a few items never get an event
    race(f"{len(large.data.log.items):,} items", large, 1000, 40, target=25)
    turns = [(step_seconds(small, 400), step_seconds(large, 400)) for _ in range(3)]
    quick, slow = map(median, zip(*turns, strict=True))
    detail = f"{slow * 1000:.1f} against {quick * 1000:.1f} ms"
    report("step at 2M items over step at 12k", slow / quick, "≤", 2, detail)


if __name__ == "__main__":
    main()
