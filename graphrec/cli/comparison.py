"""A comparison, laid out for a terminal."""

from math import isnan
from typing import TYPE_CHECKING

from graphrec.cli.output import print_table

if TYPE_CHECKING:
    from graphrec.training.compare import Cell, Comparison

_HEADER = ["model", "embedding", "AUC", "gain over plain [95%]", "per user", "log loss", "seconds"]


def print_comparison(comparison: "Comparison") -> None:
    events, cells = comparison.events, comparison.cells
    print(
        f"Split {comparison.split!r}: {events['train']:,} events to train, "
        f"{events['validation']:,} to validate, {events['test']:,} to test.\n"
        f"Test figures, with one random negative an event. Seeds: {len(cells[0].auc_by_seed)}.\n"
    )
    floor = ["popularity", "", _figure(comparison.popularity_auc)]
    print_table(_HEADER, [*map(_row, cells), floor])
    if events["test_cold_users"] or events["test_cold_items"]:
        print(
            f"\nAUC apart for the test events whose user ({events['test_cold_users']:,}) "
            f"or item ({events['test_cold_items']:,}) is not in training:\n"
        )
        slices = ("warm_auc", "cold_user_auc", "cold_item_auc")
        rows = ([c.model, c.embedding, *(_figure(c.metrics[s]) for s in slices)] for c in cells)
        print_table(["model", "embedding", "both known", "new user", "new item"], rows)


def _row(cell: "Cell") -> list[str]:
    gain, spread = cell.gain, cell.auc_spread
    return [
        cell.model,
        cell.embedding,
        _figure(cell.metrics["auc"]) + ("" if spread is None else f" ± {spread:.4f}"),
        "" if gain is None else f"{gain.mean:+.4f} [{gain.low:+.4f}, {gain.high:+.4f}]",
        _figure(cell.metrics["per_user_auc"]),
        _figure(cell.metrics["log_loss"]),
        f"{cell.seconds:.0f}",
    ]


def _figure(value: float) -> str:
    return "-" if isnan(value) else f"{value:.4f}"
