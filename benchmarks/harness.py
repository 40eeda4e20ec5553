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


def events_of(data: Path, name: str) -> Path:
    return data / name / "events.csv.gz"


def compared(log, model: str, embedding: str, settings: dict, seeds: int = 3):
    """One cell of `compare`, whose finished runs are shared with the command's."""
    from platformdirs import user_cache_path

    import graphrec

    cache, config = user_cache_path("graphrec") / "runs", {"split": "last", **settings}
    return graphrec.compare(log, model, embedding, seeds=seeds, config=config, cache=cache).cells[0]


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
