"""Whole-process times of the commands, with the kernels already compiled."""

import tempfile
from pathlib import Path

from harness import command_seconds, data_folder, describe_machine, events_of, report

import graphrec

TRAINING_MINUTES = {"beauty": 5, "sports": 8, "lastfm": 3, "ml-1m": 30}


def main() -> None:
    data = data_folder(__doc__)
    beauty = events_of(data, "beauty")
    describe_machine()
    command_seconds("demo")
    report("--help, seconds", command_seconds("--help", repeats=9), "≤", 0.3)
    report("demo, seconds", command_seconds("demo"), "≤", 60)
    with tempfile.TemporaryDirectory() as folder:
        model, out = Path(folder) / "model", Path(folder) / "out.parquet"
        din = command_seconds("train", beauty, "-o", model, "--model=din")
        report("train din on beauty, seconds", din, "≤", 60)
        everyone = command_seconds("recommend", model, "--all-users", "-o", out)
        print(f"recommend for all users with din: {everyone:.1f} s", flush=True)
        for name, minutes in TRAINING_MINUTES.items():
            taken = command_seconds("train", events_of(data, name), "-o", Path(folder) / name) / 60
            report(f"train on {name}, minutes", taken, "≤", minutes)
        model = Path(folder) / "beauty"
        items = graphrec.read(beauty).items.ids[:3].to_pylist()
        others = {
            "inspect beauty": ("inspect", beauty),
            "score every event of beauty": ("score", model, beauty, "-o", out),
            "recommend for one history": ("recommend", model, "--history", ",".join(items)),
            "recommend for all users": ("recommend", model, "--all-users", "-o", out),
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
            print(f"{name}: {command_seconds(*arguments):.1f} s", flush=True)


if __name__ == "__main__":
    main()
