"""Printing the results of `graphrec.compare` as tables in a terminal."""

from collections.abc import Iterable, Mapping
from math import isnan
from typing import TYPE_CHECKING

from graphrec.cli.output import meaning_of_scores, print_table

if TYPE_CHECKING:
    from graphrec.experiments.results import Cell, Comparison

_NAMES, _GAIN = ["model", "embedding"], "gain over plain [95%]"
_COLD = {"warm": "both known", "cold_user": "new user", "cold_item": "new item"}


def print_comparison(comparison: "Comparison") -> None:
    events, cells = comparison.events, comparison.cells
    print(
        f"Split {comparison.split!r}: {events['train']:,} rows to train, "
        f"{events['validation']:,} to validate, {events['test']:,} to test. "
        f"Seeds: {len(cells[0].by_seed)}."
    )
    if rankers := [cell for cell in cells if cell.metric == "auc"]:
        _print_pairs(comparison, rankers)
    if "ndcg@10" in comparison.popularity:
        _print_catalogue(comparison)


def _print_pairs(comparison: "Comparison", cells: list["Cell"]) -> None:
    """Print the rankers' AUC and calibration, then AUC for any cold users and items."""
    if comparison.real_negatives:
        print("\nTest figures, with the log's own negatives:\n")
    else:
        print("\nTest figures, with one random negative an event.")
        print(f"{meaning_of_scores(False)}\n")
    others = ("per_user_auc", "log_loss", "calibration", "calibration_error")
    header = [*_NAMES, "AUC", _GAIN, "per user", "log loss", "predicted / real", "ECE", "seconds"]
    rows = [_row(cell, "auc", others) for cell in cells]
    rows.append(["popularity", "", *_figures(comparison.popularity, ["auc"])])
    print_table(header, rows)
    users, items = (comparison.events[f"test_cold_{kind}"] for kind in ("users", "items"))
    if users or items:
        print(
            f"\nAUC apart for the test events whose user ({users:,}) "
            f"or item ({items:,}) is not in training:\n"
        )
        _print_slices(cells, {f"{name}_auc": title for name, title in _COLD.items()})


def _print_catalogue(comparison: "Comparison") -> None:
    """Print the top-10 metrics over the whole catalogue, then NDCG for each slice."""
    seen = "left out" if comparison.seen_items_masked else "allowed"
    print(f"\nTest figures at 10, against the whole catalogue, with seen items {seen}:\n")
    others, baseline = ("hr@10", "recall@10", "mrr@10", "coverage@10"), comparison.popularity
    rows = [_row(cell, "ndcg@10", others) for cell in comparison.cells if cell.model != "popular"]
    ndcg = _figures(baseline, ["ndcg@10"])
    rows.append(["popularity", "", *ndcg, "", *_figures(baseline, others)])
    print_table([*_NAMES, "NDCG", _GAIN, "HR", "recall", "MRR", "coverage", "seconds"], rows)
    print("\nNDCG@10 by the item's popularity; each band has a third of the training events.")
    slices = {band: band for band in ("head", "middle", "tail")}
    if comparison.events["test_cold_users"] or comparison.events["test_cold_items"]:
        slices |= _COLD
    print()
    _print_slices(comparison.cells, {f"{name}_ndcg@10": title for name, title in slices.items()})


def _print_slices(cells: list["Cell"], titles: Mapping[str, str]) -> None:
    rows = ([cell.model, cell.embedding, *_figures(cell.metrics, titles)] for cell in cells)
    print_table([*_NAMES, *titles.values()], rows)


def _row(cell: "Cell", lead: str, others: Iterable[str]) -> list[str]:
    """Format one cell's metrics, `lead` first. Only its own metric has a deviation and a gain."""
    gain, spread = (cell.gain, cell.spread) if lead == cell.metric else (None, None)
    return [
        cell.model,
        cell.embedding,
        f"{cell.metrics[lead]:.4f}" + ("" if spread is None else f" ± {spread:.4f}"),
        "" if gain is None else f"{gain.mean:+.4f} [{gain.low:+.4f}, {gain.high:+.4f}]",
        *_figures(cell.metrics, others),
        f"{cell.seconds:.0f}",
    ]


def _figures(metrics: Mapping[str, float], names: Iterable[str]) -> list[str]:
    return ["-" if isnan(metrics[name]) else f"{metrics[name]:.4f}" for name in names]
