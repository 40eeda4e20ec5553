"""What the benchmarks share: their argument, their peers' rows, their clock and their report."""

import argparse
import operator
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np

_COMPARISONS = {"≥": operator.ge, "≤": operator.le}


def data_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds NAME/events.csv.gz for each data set")
    return parser.parse_args().data


def parts_to_run(description: str | None, *parts: Callable) -> tuple[Path, list[Callable]]:
    """The data folder, and the parts that the command line names; by default all."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds NAME/events.csv.gz for each data set")
    parser.add_argument("--only", nargs="+", choices=by_name, default=by_name)
    asked = parser.parse_args()
    return asked.data, [by_name[name] for name in asked.only]


def events_of(data: Path, name: str) -> Path:
    return data / name / "events.csv.gz"


def compared(log, model: str, embedding: str, settings: dict, seeds: int = 3):
    """One cell of `compare`, whose finished runs are shared with the command's."""
    from platformdirs import user_cache_path

    import graphrec

    cache, config = user_cache_path("graphrec") / "runs", {"split": "last", **settings}
    return graphrec.compare(log, model, embedding, seeds=seeds, config=config, cache=cache).cells[0]


def tuned(log, model: str, embedding: str, rounds: list[list[dict]]):
    """In each round, the change that is best on validation with one seed is kept, if any is."""
    best: dict = {}
    for changes in rounds:
        options = [best, *(best | change for change in changes)]
        best = max(options, key=lambda each: compared(log, model, embedding, each, 1).validation)
    print(f"  {model} + {embedding} is tuned to {best or 'the defaults'}", flush=True)
    return compared(log, model, embedding, best)


def command_seconds(*arguments: object, repeats: int = 1) -> float:
    """The median time of a whole `graphrec` process."""
    command = [sys.executable, "-m", "graphrec", *map(str, arguments)]
    return median(
        seconds(lambda: subprocess.run(command, check=True, capture_output=True))
        for _ in range(repeats)
    )


def padded_histories(examples, width: int) -> np.ndarray:
    """A row for each candidate, with items counted from 1 and 0 as padding."""
    histories = examples.histories(width)
    block = np.zeros((len(examples), width), np.int64)
    block[histories.owners(), histories.ranks()] = histories.values + 1
    return block.repeat(examples.candidates.shape[1], axis=0)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def describe_machine() -> None:
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")


def report(what: str, figure: float, sign: str, target: float, detail: str = "") -> None:
    verdict = "met" if _COMPARISONS[sign](figure, target) else "MISSED"
    print(f"{what}: {figure:.4g} (target {sign} {target:g}, {verdict}) {detail}", flush=True)
