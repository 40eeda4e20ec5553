"""The commands that inspect, download or simulate a log."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from graphrec.cli import options
from graphrec.cli.output import print_json, printable, remark

if TYPE_CHECKING:
    from graphrec.config import Config
    from graphrec.data.interactions import Interactions


@options.reading(options.LOG)
def inspect(
    context: Context,
    log: options.Log,
    items: options.Items = None,
    users: options.Users = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Say what a log holds, and which column is taken for what."""
    from graphrec.data.io.catalogue import with_features

    events = with_features(log, options.config_from(context.params), items, users)
    facts = _facts(events)
    if as_json:
        print_json(facts)
        return
    files, lengths = facts["files"], facts["history_length"]
    lines = {
        "read": f"{files[0] if len(files) == 1 else f'{len(files)} files'} as {facts['format']}",
        "holds": repr(events),
        **{role: f"column {name!r}" for role, name in facts["columns"].items()},
        "unused": ", ".join(map(repr, facts["unused_columns"])),
        "order": "by time, from {} to {}".format(*facts["time"]) if facts["time"] else "file order",
        "histories": "{min:,} to {max:,} events, median {median:,}".format(**lengths),
        "repeats": f"{events.repeat_rate:.1%} of a user's events, on average",
    }
    notes = [*events.origin.omissions(), *events.origin.revisions()]
    notes += _notes(events, facts["features"])
    for title, text in [*lines.items(), *(("note", note) for note in notes)]:
        if text:
            print(f"{title:<11}{printable(text)}")


def fetch(
    name: Annotated[str, Argument(help="ml-100k, ml-1m or ml-latest-small.")],
    output: Annotated[Path | None, Option("--output", "-o", help="By default ./NAME.")] = None,
    base_url: Annotated[str | None, Option(help="A mirror that has NAME.zip.")] = None,
    as_json: options.Json = False,
) -> None:
    """Download a MovieLens data set from GroupLens."""
    from graphrec.data.datasets import movielens

    events = movielens.fetch(name, output or Path(name), base_url or movielens.PUBLISHER)
    remark("MovieLens is by GroupLens Research. Its terms are in the README beside the log.")
    print_json({"output": str(events)}) if as_json else print(events)


def simulate(
    output: Annotated[Path, Option("--output", "-o", help="A .csv, .csv.gz or .parquet file.")],
    events: int | None = None,
    items: int | None = None,
    domains: int | None = None,
    seed: int | None = None,
) -> None:
    """Write a simulated log, from the paper's interest delay model."""
    from graphrec.data.datasets.simulator import Simulator

    given = {"events": events, "items": items, "domains": domains, "seed": seed}
    simulator = Simulator.parse({key: value for key, value in given.items() if value is not None})
    simulator.write(output)
    remark(f"Wrote {simulator.events:,} simulated events to {output}")


def read_and_report(
    source: str, config: "Config", items: str | None = None, users: str | None = None
) -> "Interactions":
    """Read a log with its features, and say on stderr how its columns were interpreted."""
    from graphrec.data.io.catalogue import with_features

    log = with_features(source, config, items, users)
    roles = ", ".join(f"{role} from {name!r}" for role, name in log.origin.columns.items())
    for line in (f"Read {log}: {roles}.", *_notes(log, _features(log))):
        remark(printable(line))
    return log


def _notes(log: "Interactions", features: dict[str, list[str]]) -> list[str]:
    """Return sentences that explain how the log was read, with hints about useful flags."""
    origin, rows, notes = log.origin, log.rows, []
    sessions = [name for name in origin.unused_columns if "session" in name.lower()]
    if origin.rows_without_ids and sessions:
        notes.append(f"--columns user={sessions[0]} lets sessions stand in for users.")
    if origin.rows_outside_core:
        notes.append(f"Rows left out by --k-core: {origin.rows_outside_core:,}.")
    if origin.type_weights:
        weights = (f"{name}={_weight(weight)}" for name, weight in origin.type_weights.items())
        notes.append(f"Event types weigh {','.join(weights)}.")
    padding = origin.settings.get("padding")
    if padding:
        notes.append(f"{padding!r} is padding, and is taken out of the histories.")
    if rows.label is not None:
        positives = f"{rows.label.sum():,} of {len(rows):,} rows are positives"
        notes.append(f"{positives}, where {origin.positive_when}; the others are the negatives.")
    elif origin.positive_when:
        notes.append(f"In every row {origin.positive_when}, so negatives are sampled.")
    elif "rating" in origin.columns:
        notes.append("Every event counts as a positive, whatever its rating; see --rating-above.")
    if log.has_real_negatives and rows.columns:
        notes.append("--set read.item_features=... names columns that describe the item.")
    return notes + [f"Features of the {who}: {', '.join(n)}." for who, n in features.items()]


def _weight(weight: float | None) -> str:
    """Format an event type's weight in the syntax of --types, where a negative is "return"."""
    return "" if weight is None else "return" if weight < 0 else f"{weight:g}"


def _features(log: "Interactions") -> dict[str, list[str]]:
    """List the features as "name (kind)", grouped into the item's and the context's."""
    if not (log.features.items or log.features.users or log.rows.columns):
        return {}
    from graphrec.data.fit_features import fit_features

    fitted = fit_features(log).fitted
    assert fitted is not None
    context_fields = fitted.context and fitted.context.fields
    sides = {"item": fitted.item_fields, "user and context": context_fields}
    return {who: [f"{f.name} ({f.kind})" for f in side.each] for who, side in sides.items() if side}


def _facts(log: "Interactions") -> dict[str, Any]:
    """Gather the statistics that `inspect` prints, in a form that JSON can hold."""
    import numpy as np

    lengths, times = log.sequences.lengths, log.positives.time
    return {
        "interactions": len(log),
        "negatives": int((~log.rows.filled("label")).sum()),
        "features": _features(log),
        "users": len(log.users),
        "items": len(log.items),
        "history_length": {f.__name__: int(f(lengths)) for f in (np.min, np.median, np.max)},
        "repeat_rate": log.repeat_rate,
        "time": None if times is None else [_date(times.min()), _date(times.max())],
        **asdict(log.origin),
    }


def _date(seconds: float) -> str:
    """Format Unix seconds as an ISO date in UTC, or as a number if no date is that far off."""
    try:
        moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)
    except OverflowError:
        return f"{seconds:g}"
    return moment.isoformat(timespec="seconds")
