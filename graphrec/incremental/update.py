"""A trained model brought up to date with later events, for a fraction of training it anew."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.config import FILE_GROUPS, Config, ConfigSource, configure, flat
from graphrec.data.features.fitting import fit_features
from graphrec.data.interactions import FRESH, Interactions
from graphrec.data.io.catalogue import amended, titles_of
from graphrec.data.io.formats.opening import format_of, unused_settings
from graphrec.data.io.paths import paths_in
from graphrec.data.io.reading import MEANINGS
from graphrec.data.outcomes import resolved
from graphrec.data.sessions import cut_into_sessions, joined_sessions
from graphrec.data.vocabulary import UNKNOWN, as_texts, picked, report_unknown
from graphrec.errors import GraphrecError
from graphrec.incremental.graph_update import updated_graph
from graphrec.incremental.ingest import ingest
from graphrec.models.training_data import Earlier, TrainingData
from graphrec.persistence import store
from graphrec.persistence.artifact import POPULARITY, Artifact
from graphrec.serving.requests import check_flag, check_ids
from graphrec.training.fitting import fitter_for
from graphrec.training.unused import refuse_unused, unused_in_updating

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
    folder, fine_tune = Path(folder).expanduser(), check_flag(fine_tune, "fine_tune")
    asked = {"users": (remove_users, restore_users), "items": (remove_items, restore_items)}
    store.require_model(folder)
    with store.lock(folder):
        before = store.open_current(folder, Artifact.read)
        sources = {"read": log, "items": items, "users": users}
        settings, gap = _settings(before, config, sources), before.config.read.session_gap
        held_settings = flat(before.config).items()
        changed = {key: v for key, v in flat(settings).items() if (key, v) not in held_settings}
        asked_for = {key: changed[key] for key in flat(config).keys() & changed.keys()}
        refuse_unused(asked_for, [unused_in_updating(settings, before.log, fine_tune, sources)])
        held, tombstones = joined_sessions(before.log.logged_rows, gap), before.tombstones
        for kind, (removed, restored) in asked.items():
            gone, back = (
                _as_held(removed, kind, held, before.log),
                as_texts(check_ids(restored, f"restore_{kind}")),
            )
            if both := {*gone.to_pylist()} & {*back.to_pylist()}:
                raise GraphrecError(f"{min(both)!r} is both removed and restored")
            if len(strangers := back.filter(~tombstones.bars(kind, back))):
                report_unknown(f"removed {kind} to restore", strangers.to_pylist(), len(back))
            tombstones = tombstones.barring(kind, gone, back)
        ingested = ingest(held, log, settings, before.tombstones, tombstones)
        kept = settings.model_copy(update={name: getattr(before.config, name) for name in _PASSING})
        store.remove_old_versions(folder)  # which a killed update may have left, with removed ids
        is_same = (ingested.tombstones, kept) == (before.tombstones, before.config)
        if is_same and items is users is None and not ingested.added:
            return Changes(0, ingested.held, ingested.barred)
        features = amended(ingested.rows.features, before.titled, settings, items, users)
        rows = cut_into_sessions(
            tombstones.applied_to(replace(ingested.rows, features=features)), gap
        )
        after, rows_counted, fine_tuned = refitted(before, rows, settings, fine_tune)
        store.publish(folder, replace(after, config=kept, tombstones=ingested.tombstones).write)
    counts = {"removed_events": len(held) + ingested.added - len(rows), "graph_rows": rows_counted}
    for kind in asked:
        old, new = (getattr(each.log, kind) for each in (before, after))
        stayed = int((new.encode(old.ids) != UNKNOWN).sum())
        counts |= {f"added_{kind}": len(new) - stayed, f"removed_{kind}": len(old) - stayed}
    return Changes(ingested.added, ingested.held, ingested.barred, **counts, fine_tuned=fine_tuned)


def _as_held(ids: Ids, kind: str, held: Interactions, sessions: Interactions) -> pa.Array:
    """Ids to remove, spelled as the model spells them."""
    texts, known = as_texts(check_ids(ids, f"remove_{kind}")), getattr(held, kind)
    found = known.find(texts, f"{kind} to remove")
    if kind == "users" and (sessions.users.encode(texts.filter(found == UNKNOWN)) != UNKNOWN).any():
        raise GraphrecError("a user is removed with all their sessions; leave out the #n")
    return pc.coalesce(picked(known.ids, found), texts)


def _settings(before: Artifact, given: ConfigSource, sources: dict[str, Any]) -> Config:
    saved, asked = before.config, flat(given)
    # A position meant the column of that name, wherever the next file has it.
    named = {
        f"read.columns.{role}": name
        for role, name in before.log.origin.columns.items()
        if role in saved.read.columns and not re.fullmatch(r"column\d+", name)
    }
    values, roles = saved.model_dump(), before.log.origin.columns
    # Format 1 also saved the roles that it had ignored.
    values["read"]["columns"] = {r: n for r, n in saved.read.columns.items() if r in roles or not n}
    for group, source in sources.items():  # the separator of a CSV says nothing of a dataframe
        paths, own = paths_in(source), getattr(saved, group)
        for key in unused_settings(format_of(paths[0], own) if paths else "dataframe", own):
            del values[group][key]
    settings = configure(values, named, asked)
    held, now = (flat(each.model_dump(mode="json")) for each in (saved, settings))
    for key in asked:
        is_fixed = not key.startswith(_ADJUSTABLE) or key.removeprefix("read.") in MEANINGS
        if is_fixed and now.get(key) != held.get(key):
            raise GraphrecError(f"an update cannot change {key}; that takes training anew")
    return settings


def refitted(
    before: Artifact, rows: Interactions, config: Config, fine_tune: bool
) -> tuple[Artifact, int, bool]:
    """The model for these rows, how many rows of its graph were counted, and whether it learned."""
    rows = resolved(logged := rows)
    if not len(log := rows.positives()):
        raise GraphrecError("the update would leave the model with no events")
    if before.log.described:
        log = fit_features(log, like=before.log.described)
    # Whether seen items are recommended was settled in training, and the weights depend on it.
    events = replace(log.collapsed(), trained_repeat_rate=before.summary.repeat_rate)
    fresh_rows, fresh_events = (
        each.fields.get(FRESH, np.zeros(len(each), bool)) & fine_tune
        for each in (events.rows, events)
    )
    for each in (logged, rows, log, events):
        each.fields.pop(FRESH, None)
    former = before.log.collapsed()
    remap, counted = updated_graph(before.graph, former, before.config, events, config)
    trained = remap.within(before.log.trained_items, log.trained_items)
    drift = before.summary.drift + max(int(fresh_events.sum()), abs(len(log) - len(before.log)))
    renews = fresh_rows.any() and drift >= RENEWING_SHARE * len(log)
    earlier = Earlier(before.arrays, remap, trained, fresh_rows, fresh_events, bool(renews))
    fitter = fitter_for(data := TrainingData(events, config, earlier=earlier))
    fine_tuned = fitter.fit().epoch > 0
    summary = replace(
        before.summary, updates=before.summary.updates + 1, drift=0 if renews else drift
    )
    titles = titles_of(log.features.titles, log.items)
    arrays = fitter.arrays() | {POPULARITY: data.popularity}
    updated = Artifact(config, summary, log, remap.graph, arrays, titles, before.tombstones)
    return updated, counted, fine_tuned
