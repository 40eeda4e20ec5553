"""What the benchmarks share: their argument, their peers' rows, their clock and their report."""

import argparse
import operator
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

_GRAPHREC = [sys.executable, "-m", "graphrec"]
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


class Taken(NamedTuple):
    seconds: float
    gib: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gib:.1f} GiB"


def command(*arguments: object) -> Taken:
    """The time and peak memory of a whole `graphrec` process."""
    # Through a small process, since a child's peak starts at the size of the one that forked it.
    measuring = (
        "import resource, subprocess, sys, time; started = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - started, resource.getrusage(-1).ru_maxrss / 2**20)"
    )
    line = [sys.executable, "-c", measuring, *_GRAPHREC, *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Taken(*map(float, done.stdout.split()))


def command_seconds(*arguments: object, repeats: int = 1) -> float:
    return median(command(*arguments).seconds for _ in range(repeats))


@contextmanager
def serving(folder: Path) -> Iterator[tuple[str, subprocess.Popen]]:
    line = [*_GRAPHREC, "serve", str(folder), "--port=0"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://[\d.:]+", server.stderr.readline())[0], server
        finally:
            server.terminate()


class Load(NamedTuple):
    requests: int
    rate: float
    median: float
    p99: float

    def __str__(self) -> str:
        latency = f"median {self.median:.1f} ms, p99 {self.p99:.1f}"
        return f"{self.requests:,} at {self.rate:,.0f}/s, {latency}"


def load_test(url: str, users: int, items: int, seconds: int, connections: int = 16) -> Load:
    """wrk asks for a simulated user's top 10 after two recent items, as fast as it is answered."""
    script = Path(__file__).with_name("recommend.lua")
    line = f"wrk -t1 -c{connections} -d{seconds}s -s {script} {url} -- {users} {items}".split()
    requests, failures, *figures = subprocess.check_output(line, text=True).splitlines()[-1].split()
    assert failures == "0"
    return Load(int(requests), *map(float, figures))


def padded_histories(examples, width: int) -> np.ndarray:
    """A row for each candidate, with items counted from 1 and 0 as padding."""
    histories = examples.histories(width)
    block = np.zeros((len(examples), width), np.int64)
    block[histories.owners(), histories.positions()] = histories.values + 1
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
