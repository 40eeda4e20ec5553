"""What an update costs, and how close it comes to training anew."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from harness import command_seconds, describe_machine, events_of, parts_to_run, report
from pyarrow import parquet

import graphrec
from graphrec.evaluation.metrics import auc


def auc_on(folder, events: pd.DataFrame, catalogue: np.ndarray) -> float:
    model, negatives = (
        graphrec.load(folder),
        np.random.default_rng(0).choice(catalogue, len(events)),
    )
    scores = model.score(np.tile(events.user, 2), np.r_[events.item, negatives])
    return auc(np.repeat([1, 0], len(events)), scores)


def accuracy(data) -> None:
    """Each user's last training event arrives as an update. Their last event is the test."""
    events = pd.read_csv(events_of(data, "beauty"), dtype=str)
    age = events.groupby("user").cumcount(ascending=False)
    old, new, test, catalogue = (
        events[age > 2],
        events[age == 2],
        events[age == 0],
        events[age > 1].item.unique(),
    )
    for name, embedding in (("din", "res"), ("din", "res-attention"), ("pipeline", "res")):
        with TemporaryDirectory() as folder:
            graphrec.train(events[age > 1], name, embedding, output=folder)
            anew = auc_on(folder, test, catalogue)
            model, figures = graphrec.train(old, name, embedding), []
            for fine_tune in (False, True):
                model.save(folder)
                graphrec.update(folder, new, fine_tune=fine_tune)
                figures.append(auc_on(folder, test, catalogue))
        detail = f"{figures[1]:.4f} against {anew:.4f}; {figures[0]:.4f} with no fine-tuning"
        report(
            f"{name} + {embedding}, AUC under a retrain's", anew - figures[1], "≤", 0.005, detail
        )


def stream(data) -> None:
    """Forty updates in a row, which double the log. Each user's last event is the test."""
    events = pd.read_csv(events_of(data, "lastfm"), dtype=str)
    age = events.groupby("user").cumcount(ascending=False)
    test, events = events[age == 0], events[age > 0]
    turns = (
        80 * events.groupby("user").cumcount() // events.groupby("user").user.transform("size")
    ).clip(39)
    for name in ("din", "dssm"):
        with TemporaryDirectory() as folder:
            graphrec.train(events, name, output=folder)
            anew = auc_on(folder, test, events.item.unique())
            graphrec.train(events[turns == 39], name, output=folder)
            for turn in range(40, 80):
                graphrec.update(folder, events[turns == turn])
            print(f"{name}: {auc_on(folder, test, events.item.unique()):.4f} against {anew:.4f}")


def speed(_) -> None:
    """Whole commands on 20M events and 1M items. The retrain has one epoch and no validation."""
    simulator = graphrec.Simulator(events=20_200_000, items=1_000_000, domains=10_000)
    table = pa.concat_tables(simulator.tables())
    is_new = table["time"].to_numpy() > np.quantile(table["time"], 100 / 101)
    with TemporaryDirectory() as name:
        old, new, folder = (Path(name, each) for each in ("old.parquet", "new.parquet", "model"))
        parquet.write_table(table.filter(~is_new), old)
        parquet.write_table(table.filter(is_new), new)
        del table
        for model in ("graph", "pnn"):
            anew = command_seconds(
                "train",
                old,
                "-o",
                folder,
                "--model",
                model,
                *["--set=training.epochs=1"] * (model != "graph"),
            )
            taken = command_seconds("update", folder, new)
            report(
                f"{model}, update over retrain",
                taken / anew,
                "≤",
                0.1,
                f"{taken:.0f} against {anew:.0f} s",
            )
            shutil.rmtree(folder)


if __name__ == "__main__":
    folder, chosen = parts_to_run(__doc__, accuracy, stream, speed)
    describe_machine()
    for part in chosen:
        part(folder)
