"""Whole-process times of the commands, with the kernels already compiled."""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from harness import data_folder, describe_machine, events_of, report, seconds

import graphrec


def timed(*arguments: object, repeats: int = 1) -> float:
    command = [sys.executable, "-m", "graphrec", *map(str, arguments)]
    return median(
        seconds(lambda: subprocess.run(command, check=True, capture_output=True))
        for _ in range(repeats)
    )


def main() -> None:
    beauty = events_of(data_folder(__doc__), "beauty")
    describe_machine()
    timed("demo")
    report("--help, seconds", timed("--help", repeats=9), "≤", 0.3)
    report("demo, seconds", timed("demo"), "≤", 60)
    with tempfile.TemporaryDirectory() as folder:
        model, out = Path(folder) / "model", Path(folder) / "out.parquet"
        report("train on beauty, seconds", timed("train", beauty, "-o", model), "≤", 60)
        items = graphrec.read(beauty).items.ids[:3].to_pylist()
        others = {
            "inspect beauty": ("inspect", beauty),
            "score every event of beauty": ("score", model, beauty, "-o", out),
            "recommend for one history": ("recommend", model, "--history", ",".join(items)),
            "similar": ("similar", model, items[0]),
            "simulate 100M events": (
                "simulate",
                "-o",
                out,
                "--events=100000000",
                "--items=5000000",
            ),
        }
        for name, arguments in others.items():
            print(f"{name}: {timed(*arguments):.1f} s", flush=True)


if __name__ == "__main__":
    main()
