"""Each host's model with its plain table against the same with res-attention, on Beauty.

Both are tuned on validation with one seed: the learning rate, and for the plain table also the
host's own L2. Training stops at the first epoch that does not raise the validation AUC.
"""

import argparse
import sys
import tempfile
from contextlib import chdir
from functools import cache, partial
from pathlib import Path
from statistics import mean, median

from ctr_hosts import HOSTS, Task, quiet, recbole_run
from harness import describe_machine, events_of, report, seconds

import graphrec
from graphrec.evaluation.metrics import auc

OURS, RATES, MAX_EPOCHS = "res-attention", (3e-3, 1e-3), 8


def accuracy(log: graphrec.Interactions, name: str) -> None:
    task, kind = Task(log, history=20), HOSTS[name]
    validation, test = task.held_out("validation"), task.held_out("test")

    @cache
    def peak(embedding: str | None, rate: float, l2: float, seed: int = 0) -> tuple[float, float]:
        best = (0.0, 0.0)
        with quiet():
            host = kind(task, embedding, seed, rate, l2)
            for _ in range(MAX_EPOCHS):
                host.epoch()
                if (score := auc(validation["label"], host.predict(validation))) <= best[0]:
                    break
                best = score, auc(test["label"], host.predict(test))
        return best

    def tuned(embedding: str | None, penalties: tuple[float, ...]) -> float:
        rate = max(RATES, key=lambda rate: peak(embedding, rate, penalties[0], 0)[0])
        l2 = max(penalties, key=lambda l2: peak(embedding, rate, l2, 0)[0])
        scores = [peak(embedding, rate, l2, seed)[1] for seed in range(3)]
        print(f"  {embedding or 'plain'}: rate {rate:g}, L2 {l2:g}, test AUC {scores}", flush=True)
        return mean(scores)

    theirs, ours = tuned(None, kind.PENALTIES), tuned(OURS, kind.PENALTIES[:1])
    report(f"{name}, AUC gained", ours - theirs, "≥", 0.015, f"{ours:.4f} against {theirs:.4f}")


def speed(log: graphrec.Interactions, name: str) -> None:
    """An epoch in five parts, taken in turns with the host's; the medians leave out the warm-up."""
    kind = HOSTS[name]
    for history in (50, 20):
        task = Task(log, history)
        with quiet():
            hosts = [kind(task, each, 0, RATES[0], kind.PENALTIES[0]) for each in (None, OURS)]
            turns = [[seconds(partial(host.epoch, 50)) for host in hosts] for _ in range(5)]
        theirs, ours = map(median, zip(*turns, strict=True))
        what = f"{name}, history {history}, epoch over the host's"
        report(
            what, ours / theirs, "≤", 1.15, f"{20 * ours:.1f} against {20 * theirs:.1f} ms a step"
        )


def next_item(log: graphrec.Interactions) -> None:
    """RecBole's own split, early stopping and evaluation. On a CPU, Beauty would take an hour."""
    settings = {
        "hidden_size": 64,
        "learning_rate": RATES[0],
        "train_neg_sample_args": None,
        "valid_metric": "NDCG@10",
        "metrics": ["Hit", "NDCG"],
        "stopping_step": 2,
    }
    for embedding in (None, OURS):
        trainer, training, validation, test = recbole_run(
            log, "GRU4Rec", embedding, 0, 20, settings
        )
        trainer.fit(training, validation, verbose=False)
        print(
            f"RecBole GRU4Rec, {embedding or 'plain'}: {dict(trainer.evaluate(test))}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=("speed", "accuracy", "next-item"))
    parser.add_argument("--host", action="append", choices=HOSTS)
    asked = parser.parse_args()
    del sys.argv[1:]  # RecBole reads them too
    log = graphrec.read(events_of(asked.data, "beauty"))
    describe_machine()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for measure in (speed, accuracy):
            if asked.only in (None, measure.__name__):
                for name in asked.host or HOSTS:
                    measure(log, name)
        if asked.only in (None, "next-item"):
            next_item(graphrec.read(events_of(asked.data, "lastfm")))


if __name__ == "__main__":
    main()
