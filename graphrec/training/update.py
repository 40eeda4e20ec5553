"""A trained model brought up to date with later events, for a fraction of training it anew."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from graphrec.config import FILE_GROUPS, Config, ConfigSource, configure, flat
from graphrec.data.arrivals import arrive
from graphrec.data.catalogue import amended, titles_of
from graphrec.data.describing import described
from graphrec.data.interactions import Interactions
from graphrec.data.merging import FRESH
from graphrec.data.reading import MEANINGS
from graphrec.data.sessions import cut_into_sessions, joined_sessions
from graphrec.data.vocabulary import UNKNOWN, as_texts, listed, picked, report_unknown
from graphrec.errors import GraphrecError
from graphrec.graph.training_data import Earlier, TrainingData
from graphrec.graph.updating import updated_graph
from graphrec.serving import store
from graphrec.serving.recommender import Recommender
from graphrec.serving.trained import Trained
from graphrec.training.fitting import fitter_for

RENEWING_SHARE = 0.05

Ids = Iterable[Any]
_PASSING = (*FILE_GROUPS, "update", "device")  # they hold for one update only
_ADJUSTABLE = (*_PASSING, "index.", "graph.half_life")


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
    asked = {"users": (remove_users, restore_users), "items": (remove_items, restore_items)}
    with store.locked(folder):
        before = store.open_current(folder, Trained.read)
        settings, ledger, gap = (
            _settings(before, config),
            before.ledger,
            before.config.read.session_gap,
        )
        held = joined_sessions(before.log.rows) if gap else before.log.rows
        for kind, lists in asked.items():
            removed, restored = (as_texts(listed(ids)) for ids in lists)
            known = getattr(held, kind)
            removed = pc.coalesce(picked(known.ids, found := known.find(removed)), removed)
            if len(strangers := removed.filter(found == UNKNOWN)):
                if (
                    gap
                    and kind == "users"
                    and (before.log.users.encode(strangers) != UNKNOWN).any()
                ):
                    raise GraphrecError(
                        "a user is removed with all their sessions; leave out the #n"
                    )
                report_unknown(f"{kind} to remove", strangers.to_pylist(), len(removed))
            ledger = ledger.barring(kind, removed, restored)
        arrival = arrive(held, log, settings, before.ledger, ledger)
        kept = settings.model_copy(update={name: getattr(before.config, name) for name in _PASSING})
        unchanged = (arrival.ledger, kept, items is users is None) == (
            before.ledger,
            before.config,
            True,
        )
        if unchanged and not arrival.added:
            return Changes(0, arrival.held, arrival.barred)
        features = amended(arrival.rows.features, before.titled, settings, items, users)
        rows = ledger.applied_to(replace(arrival.rows, features=features))
        rows = cut_into_sessions(rows, gap) if gap else rows
        after, rows_counted, fine_tuned = _refitted(before, rows, settings, fine_tune)
        Recommender(replace(after, config=kept, ledger=arrival.ledger), "cpu").save(folder)
    counts = {"removed_events": len(held) + arrival.added - len(rows), "graph_rows": rows_counted}
    for kind in asked:
        old, new = (getattr(each.log, kind) for each in (before, after))
        stayed = int((new.encode(old.ids) != UNKNOWN).sum())
        counts |= {f"added_{kind}": len(new) - stayed, f"removed_{kind}": len(old) - stayed}
    return Changes(arrival.added, arrival.held, arrival.barred, **counts, fine_tuned=fine_tuned)


def _settings(before: Trained, given: ConfigSource) -> Config:
    saved, asked = before.config, flat(given)
    # A position meant the column of that name, wherever the next file has it.
    named = {
        f"read.columns.{role}": name
        for role, name in before.log.origin.columns.items()
        if role in saved.read.columns and not re.fullmatch(r"column\d+", name)
    }
    settings = configure(saved.model_dump(), named, asked)
    held, now = (flat(each.model_dump(mode="json")) for each in (saved, settings))
    for key in asked:
        is_fixed = not key.startswith(_ADJUSTABLE) or key.removeprefix("read.") in MEANINGS
        if is_fixed and now.get(key) != held.get(key):
            raise GraphrecError(f"an update cannot change {key}; that takes training anew")
    return settings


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
