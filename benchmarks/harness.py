"""What the benchmarks share: their argument, their peers' rows, their clock and their report."""

import argparse
import operator
import os
import platform
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

_COMPARISONS = {"≥": operator.ge, "≤": operator.le}


def data_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds NAME/events.csv.gz for each data set")
    return parser.parse_args().data


def events_of(data: Path, name: str) -> Path:
    return data / name / "events.csv.gz"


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
