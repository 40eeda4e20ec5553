"""`graphrec serve` with a million simulated items, under wrk on the same cores.

One pipeline is trained for one epoch, and two of its retrievers are also served on their own.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from harness import describe_machine, load_test, report, serving

import graphrec
from graphrec.models.resolve import resolve
from graphrec.recall.arrays import under

REQUESTS = 100_000


def save_models(folder: Path) -> None:
    log = graphrec.Simulator(events=6_000_000, items=1_030_000, domains=10_000).log()
    pipeline = graphrec.train(log, config={"training.epochs": 1}, output=folder / "pipeline")
    for name in ("graph", "dssm"):
        arrays = under(f"parts.{name}", pipeline.artifact.arrays)
        arrays["popularity"] = pipeline.artifact.popularity
        alone = replace(pipeline.artifact, config=resolve(model=name), arrays=arrays)
        graphrec.Recommender(alone, "cpu").save(folder / name)


def measure(folder: Path) -> None:
    users, items = 400_000, 1_000_000
    for name in ("graph", "dssm", "pipeline"):
        with serving(folder / name) as (url, server):
            first = load_test(url, users, items, seconds=5)
            before = psutil.Process(server.pid).memory_info().rss
            seconds = 20 if name == "pipeline" else round(1.1 * REQUESTS / first.rate)
            found = load_test(url, users, items, seconds)
            grown = (psutil.Process(server.pid).memory_info().rss - before) / 2**20
        if name == "pipeline":
            print(f"pipeline: {found}, memory {grown:+.1f} MiB")
            continue
        report(f"{name}, requests/s", found.rate, "≥", 1000, str(found))
        report(f"{name}, p99 ms", found.p99, "≤", 25)
        report(f"{name}, MiB gained", grown, "≤", 20, f"of {before / 2**20:,.0f}")


if __name__ == "__main__":
    describe_machine()
    with TemporaryDirectory() as scratch:
        models = Path(sys.argv[1] if sys.argv[1:] else scratch)  # a folder keeps them for next time
        if not (models / "dssm").exists():
            save_models(models)
        measure(models)
