"""Printing or writing a list of recommendations as a table."""

from typing import TYPE_CHECKING, Any

from graphrec.cli.output import deliver

if TYPE_CHECKING:
    from pathlib import Path

    from graphrec.serving.results import Reason, Recommendation


def deliver_results(
    results: list["Recommendation"], output: "Path | None", as_json: bool, **leading: str | None
) -> None:
    """Send the results to `output` or to stdout, one row each.

    The columns are the constants in `leading`, then item, rank and score. The columns title,
    popular and because are added only if some result has a value for them.
    """
    import pyarrow as pa

    columns: dict[str, Any] = {
        **{name: pa.array([text] * len(results), pa.string()) for name, text in leading.items()},
        "item": pa.array([each.item for each in results], pa.string()),
        "rank": pa.array(range(1, len(results) + 1), pa.int64()),
        "score": pa.array([each.score for each in results], pa.float64()),
    }
    nested = as_json and output is None
    optional: dict[str, list[Any]] = {
        "title": [each.title for each in results],
        "popular": [each.popular for each in results],
        "because": [
            [r._asdict() for r in each.because] if nested else "; ".join(map(_label, each.because))
            for each in results
        ],
    }
    columns |= {name: cells for name, cells in optional.items() if any(cells)}
    deliver([pa.table(columns)], output, as_json, few=True)


def _label(reason: "Reason") -> str:
    name = reason.item if reason.title is None else f"{reason.item} {reason.title}"
    edge = "no edge" if reason.edge is None else f"edge {reason.edge:.3g}"
    return f"{name} [{reason.share:.0%}, {edge}]"
