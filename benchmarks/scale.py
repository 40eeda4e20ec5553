"""Commands on 1M to 100M simulated events, with a bot and an item in half of all histories."""

from math import log
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from harness import command, describe_machine, events_of, parts_to_run, report

import graphrec
from graphrec.data.io.writing import write_tables

SIZES = (1_000_000, 10_000_000, 100_000_000)


def write_log(events: int, path: Path) -> None:
    """Twenty events an item. The bot has a hundredth of them."""
    items, bot = events // 20, events // 100
    simulator = graphrec.Simulator(events=events - bot, items=items, domains=items // 100)
    rng = np.random.default_rng(0)

    def tables():
        for table in simulator.tables():
            users = table["user"].combine_chunks().dictionary_encode().indices.to_numpy()
            is_hit = (np.diff(users, prepend=-1) > 0) & (users % 2 == 0)
            table = table.set_column(1, "item", pa.compute.if_else(is_hit, "hit", table["item"]))
            yield table.take(np.argsort(table["time"], kind="stable"))  # as a server logs them
        clicked = [f"i{n}" for n in rng.integers(items, size=bot)]
        yield pa.table(
            {"user": ["bot"] * bot, "item": clicked, "time": 1_700_000_000 + np.arange(bot)}
        )

    write_tables(tables(), path)


def growth(_) -> None:
    """Read a CSV, build the graph and the retriever `graph`, and save."""
    former = None
    for events in SIZES:
        with TemporaryDirectory() as folder:
            write_log(events, path := Path(folder, "events.csv"))
            taken = command("train", path, "-o", model := Path(folder, "model"), "--model=graph")
            answered = command("recommend", model, "--user=bot")
            print(f"{events:,} events: {taken}; recommend {answered}", flush=True)
        if former:
            allowed = 10 * log(events) / log(events / 10)
            report("  growth in time", taken.seconds / former.seconds, "≤", round(allowed, 1))
            report("  growth in memory", taken.gib / former.gib, "≤", round(allowed, 1))
        former = taken
    report("100M events, minutes", taken.seconds / 60, "≤", 3)
    report("100M events, GiB", taken.gib, "≤", 8)


def training(_) -> None:
    """An epoch on a hundredth of 100M events."""
    with TemporaryDirectory() as folder:
        write_log(SIZES[-1], path := Path(folder, "events.parquet"))
        model, sample = (
            Path(folder, "model"),
            ("--set=training.epochs=1", "--set=training.sample=0.01"),
        )
        print(
            f"train din: {command('train', path, '-o', model, '--model=din', *sample)}", flush=True
        )
        print(f"recommend: {command('recommend', model, '--user=bot')}")


def workers(data) -> None:
    """Validation AUC on Beauty, alone and with two workers of a local cluster."""
    with TemporaryDirectory() as folder:
        figures = []
        for group in ((), ("--workers=2",)):
            taken = command("train", events_of(data, "beauty"), "-o", folder, "--model=din", *group)
            figures.append(graphrec.load(folder).summary.validation)
            print(f"{' '.join(group) or 'alone'}: AUC {figures[-1]:.4f}, {taken}", flush=True)
    report("difference in AUC", abs(figures[0] - figures[1]), "≤", 0.002)


if __name__ == "__main__":
    folder, chosen = parts_to_run(__doc__, growth, training, workers)
    describe_machine()
    for part in chosen:
        part(folder)
