"""A trained model brought up to date with later events, for a fraction of training it anew."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from graphrec.config import FILE_GROUPS, Config, ConfigSource, configure, flat
from graphrec.data.catalogue import amended, titles_of
from graphrec.data.describing import described
from graphrec.data.interactions import Interactions
from graphrec.data.ledger import Ledger
from graphrec.data.merging import FRESH, merged
from graphrec.data.reading import as_log
from graphrec.data.sources import files_of
from graphrec.data.vocabulary import UNKNOWN, as_texts, listed, report_unknown
from graphrec.errors import GraphrecError
from graphrec.graph.training_data import Earlier, TrainingData
from graphrec.graph.updating import updated_graph
from graphrec.serving import store
from graphrec.serving.recommender import Recommender
from graphrec.serving.trained import Trained
from graphrec.training.fitting import fitter_for

logger = logging.getLogger("graphrec")

RENEWING_SHARE = 0.05

Ids = Iterable[Any]
_ADJUSTABLE = (
    *(f"{group}." for group in (*FILE_GROUPS, "update", "index")),
    "graph.half_life",
    "device",
)


@dataclass(frozen=True)
class Changes:
    """Events are rows, so they include a log's own negatives."""

    added_events: int = 0
    already_held: int = 0
    of_removed_ids: int = 0
    added_users: int = 0
    added_items: int = 0
    removed_events: int = 0
    removed_users: int = 0
    removed_items: int = 0
    graph_rows: int = 0
    fine_tuned: bool = False

    def __str__(self) -> str:
        counts = {key: f"{value:,}" for key, value in vars(self).items()}
        lines = {
            "Added {added_events} events, {added_users} users and {added_items} items.": True,
            "Skipped {already_held} events that the model already held.": self.already_held,
            "Skipped {of_removed_ids} events of removed users or items.": self.of_removed_ids,
            "Removed {removed_events} events, {removed_users} users and {removed_items} items.": (
                self.removed_events or self.removed_users or self.removed_items
            ),
            "Counted {graph_rows} rows of the graph again.": self.graph_rows,
            "Fine-tuned on the new events.": self.fine_tuned,
        }
        return "\n".join(line.format(**counts) for line, shown in lines.items() if shown)


def update(
    folder: str | PathLike[str],
    log: Any = None,
    *,
    items: Any = None,
    users: Any = None,
    remove_users: Ids = (),
    remove_items: Ids = (),
    restore_users: Ids = (),
    restore_items: Ids = (),
    fine_tune: bool = True,
    config: ConfigSource = None,
) -> Changes:
    """Add a log's events to the model saved in a folder, and take users and items out of it.

    `log` is read with the settings of the model's own, unless `config` gives others. `items` and
    `users` are files or tables of features, for new ids or in place of those held. Later events of
    a removed id are left out too, until it is restored. Updates of one folder take turns.
    """
    folder = Path(folder).expanduser()
    with store.locked(folder):
        before = store.open_current(folder, Trained.read)
        settings, ledger = _settings(before.config, config), before.ledger
        asked = {"users": (remove_users, restore_users), "items": (remove_items, restore_items)}
        for kind, lists in asked.items():
            removed, restored = (as_texts(listed(ids)) for ids in lists)
            strangers = removed.filter(getattr(before.log, kind).encode(removed) == UNKNOWN)
            if len(strangers):
                report_unknown(f"{kind} to remove", strangers.to_pylist(), len(removed))
            ledger = ledger.barring(kind, removed, restored)
        rows, ledger, counts = _with_events(before, log, settings, ledger)
        features = amended(rows.features, before.titled, settings, items, users)
        fresh = rows.fields.get(FRESH, np.zeros(0, bool))
        kept = settings.model_copy(
            update={g: getattr(before.config, g) for g in (*FILE_GROUPS, "device")}
        )
        if (
            not fresh.any()
            and (ledger, kept) == (before.ledger, before.config)
            and items is users is None
        ):
            return Changes(**counts)
        rows = ledger.applied_to(replace(rows, features=features))
        after, rows_counted, fine_tuned = _refitted(before, rows, settings, fine_tune)
        Recommender(replace(after, config=kept, ledger=ledger), "cpu").save(folder)
    for kind in asked:
        old, new = (getattr(each.log, kind) for each in (before, after))
        stayed = int((new.encode(old.ids) != UNKNOWN).sum())
        counts |= {f"added_{kind}": len(new) - stayed, f"removed_{kind}": len(old) - stayed}
    removed = len(before.log.rows) + counts["added_events"] - len(rows)
    return Changes(**counts, removed_events=removed, graph_rows=rows_counted, fine_tuned=fine_tuned)


def _settings(saved: Config, given: ConfigSource) -> Config:
    held, asked = flat(saved.model_dump(mode="json")), flat(given)
    settings = configure(saved.model_dump(), asked)
    now = flat(settings.model_dump(mode="json"))
    for key in asked:
        if not key.startswith(_ADJUSTABLE) and now.get(key) != held.get(key):
            raise GraphrecError(f"an update cannot change {key}; that takes training anew")
    return settings


def _with_events(
    before: Trained, source: Any, config: Config, ledger: Ledger
) -> tuple[Interactions, Ledger, dict[str, Any]]:
    held = before.log.rows
    counts = {"added_events": 0, "already_held": 0, "of_removed_ids": 0}
    if isinstance(source, str | PathLike) and ledger.batches:
        files = files_of(fspath(source))
        if seen := [path for path in files if ledger.holds(path)]:
            counts["already_held"] = len(as_log(seen, config.read).rows)
        source = [path for path in files if path not in seen] or None
    if source is None:
        return held, ledger, counts
    later = as_log(source, config.read)
    if later.origin.rows_without_ids:
        logger.warning(
            f"Rows left out for having no user or no item: {later.origin.rows_without_ids:,}."
        )
    if ledger.holds(later):
        return held, ledger, counts | {"already_held": counts["already_held"] + len(later.rows)}
    # Ids that are being removed only now are in both logs, where they show how the two overlap.
    allowed = before.ledger.shared_with(ledger).applied_to(later.rows)
    rows = merged(held, allowed) if len(allowed) else held
    counts["of_removed_ids"] = len(later.rows) - len(allowed)
    counts["added_events"] = len(rows) - len(held)
    counts["already_held"] += len(allowed) - counts["added_events"]
    return rows, ledger.noting(later), counts


def _refitted(
    before: Trained, rows: Interactions, config: Config, fine_tune: bool
) -> tuple[Trained, int, bool]:
    if not len(log := rows.positives()):
        raise GraphrecError("the update would leave the model with no events")
    fresh_rows, fresh_events = (
        each.fields.get(FRESH, np.zeros(len(each), bool)) & fine_tune for each in (rows, log)
    )
    for each in (rows, log):
        each.fields.pop(FRESH, None)
    if before.log.described:
        log = described(log, like=before.log.described)
    lineage, counted = updated_graph(before.graph, before.log, before.config, log, config)
    trained = lineage.within(before.log.trained_items, log.trained_items)
    drift = before.summary.drift + max(int(fresh_events.sum()), abs(len(log) - len(before.log)))
    renews = fresh_rows.any() and drift >= RENEWING_SHARE * len(log)
    earlier = Earlier(before.arrays, lineage, trained, fresh_rows, fresh_events, bool(renews))
    fitter = fitter_for(TrainingData(log, config, earlier=earlier))
    fine_tuned = fitter.fit().epoch > 0
    counts = {"updates": before.summary.updates + 1, "drift": 0 if renews else drift}
    summary = replace(before.summary, repeat_rate=log.repeat_rate, **counts)  # type: ignore[arg-type]
    titles = titles_of(log.features.titles, log.items)
    return (
        Trained(config, summary, log, lineage.graph, fitter.arrays(), titles, before.ledger),
        counted,
        fine_tuned,
    )
