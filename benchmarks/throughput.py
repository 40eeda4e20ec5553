"""Training speed of our rankers with res-attention, against the same models with a plain table.

All get the same events, widths, batch size and threads, and all do their own batching.
"""

from itertools import islice
from statistics import median

import ctr_hosts as peers
from harness import data_folder, describe_machine, events_of, report, seconds

import graphrec
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import configure
from graphrec.training.fitting import fitter_for
from graphrec.training.rankers import RankerTrainer

HISTORY, WARM_UP_STEPS = 50, 5
PEERS = {
    "din": [peers.Rechub],
    "deepfm": [peers.RechubDeepFM, peers.DeepCTRDeepFM],
    "wide-deep": [peers.RechubWideDeep, peers.DeepCTRWideDeep],
    "dien": [peers.RechubDIEN, peers.DeepCTRDIEN],
}


def warm_trainer(task: peers.Task, model: str, embedding: str = "res-attention") -> RankerTrainer:
    config = configure(model=model, embedding=embedding, device="cpu")
    trainer = fitter_for(TrainingData(task.parts.train, config))
    step_seconds(trainer, WARM_UP_STEPS)
    return trainer


def step_seconds(trainer: RankerTrainer, steps: int) -> float:
    """The mean time of a step, with its share of the shuffling, sampling and batching."""
    return seconds(lambda: list(map(trainer.step, islice(trainer.batches(), steps)))) / steps


def peer_step_seconds(kind: type, task: peers.Task, steps: int) -> float:
    with peers.quiet():
        host = kind(task, None, 0, 3e-3, 0)
        host.epoch(WARM_UP_STEPS)
        return seconds(lambda: host.epoch(steps)) / steps


def race(name: str, task: peers.Task, model: str, peer_steps: int, target: float) -> None:
    ours = step_seconds(warm_trainer(task, model), 500)
    theirs = {kind.__name__: peer_step_seconds(kind, task, peer_steps) for kind in PEERS[model]}
    others = ("res", "plain") if name == "beauty" else ()
    speeds = {"res-attention": ours, **theirs}
    speeds |= {each: step_seconds(warm_trainer(task, model, each), 200) for each in others}
    detail = ", ".join(f"{who} {peers.BATCH / step:,.0f} rows/s" for who, step in speeds.items())
    report(
        f"{model} on {name}, times the faster peer",
        min(theirs.values()) / ours,
        "≥",
        target,
        detail,
    )


def simulated(items: int) -> peers.Task:
    """Nine events a user, as in beauty, and a hundred items a domain."""
    shape = {"events": 10 * items, "items": items, "domains": items // 100, "events_per_user": 9}
    return peers.Task(graphrec.Simulator(**shape).log(), HISTORY, most_events=100_000)


def main() -> None:
    data = data_folder(__doc__)
    describe_machine()
    beauty, dense = (
        peers.Task(graphrec.read(events_of(data, n)), HISTORY) for n in ("beauty", "ml-1m")
    )
    for model, steps, target in (
        ("deepfm", 200, 3),
        ("wide-deep", 200, 3),
        ("dien", 30, 3),
        ("din", 100, 5),
    ):
        race("beauty", beauty, model, steps, target)
    race("ml-1m", dense, "din", 100, 2)

    small, large = simulated(12_000), simulated(2_100_000)  # some items get no training event
    race(f"{large.size:,} items", large, "din", 20, 25)
    trainers = [warm_trainer(task, "din") for task in (small, large)]
    turns = [[step_seconds(each, 400) for each in trainers] for _ in range(3)]
    quick, slow = map(median, zip(*turns, strict=True))
    detail = f"{slow * 1000:.1f} against {quick * 1000:.1f} ms"
    report("step at 2M items over step at 12k", slow / quick, "≤", 2, detail)


if __name__ == "__main__":
    main()
