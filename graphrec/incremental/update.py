"""Updating a saved model with later events, at a fraction of the cost of training it again."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graphrec.config import FILE_GROUPS, Config, ConfigSource, flat
from graphrec.data.arguments import check_flag, check_ids
from graphrec.data.interactions import Interactions
from graphrec.data.io.catalogue import updated_features
from graphrec.data.io.formats.opening import format_of, unused_settings
from graphrec.data.io.paths import paths_in
from graphrec.data.io.reading import EVENT_SETTINGS
from graphrec.data.vocabulary import UNKNOWN, as_texts, picked, report_unknown
from graphrec.errors import GraphrecError
from graphrec.incremental.ingest import ingest
from graphrec.incremental.refit import refit
from graphrec.incremental.retrain import as_logged, without_removed
from graphrec.persistence import store
from graphrec.persistence.artifact import Artifact
from graphrec.training.unused import refuse_unused, unused_in_updating

Ids = Iterable[Any]
_UNSAVED = (*FILE_GROUPS, "update", "device")  # these apply to one update, and are not saved
_ADJUSTABLE = (*_UNSAVED, "index.", "graph.half_life")


@dataclass(frozen=True)
class Changes:
    """What an update did. Counts of events are of rows, so they include a log's own negatives.

    Attributes:
        already_held: events that were skipped because the model already had them.
        of_removed_ids: events that were skipped because their user or item had been removed.
        graph_rows: rows of the interest graph that were recounted.
    """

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
    """Add a log's events to the model saved in a folder, and remove users and items from it.

    The model is replaced atomically, and concurrent updates of one folder run one after another.

    Args:
        folder: the model's folder.
        log: the later events, as `Interactions` or anything that `read` takes. They are read with
            the settings of the model's own log, unless `config` gives others.
        items: a file or table of item features, for new ids or to replace those that are held.
        users: the same for user features.
        remove_users: ids of users to erase. Their later events are skipped until they are restored.
        remove_items: the same for items.
        restore_users: ids of removed users whose events are to be accepted again.
        restore_items: the same for items.
        fine_tune: whether to train on the new events. Histories and counts change either way.
        config: a YAML file or a mapping of settings. It may set how the files are read, `update.*`,
            `index.*`, `graph.half_life` and `device`.

    Returns:
        Counts of what was added, skipped and removed, which print as a summary.

    Example:
        >>> changes = graphrec.update("model", "today.csv", remove_users=["ann"])
        >>> print(changes)
    """
    folder, fine_tune = Path(folder).expanduser(), check_flag(fine_tune, "fine_tune")
    asked = {"users": (remove_users, restore_users), "items": (remove_items, restore_items)}
    store.require_model(folder)
    with store.lock(folder):
        before = store.open_current(folder, Artifact.read)
        sources = {"read": log, "items": items, "users": users}
        settings = _settings(before, config, sources, fine_tune)
        held, tombstones = as_logged(before), before.tombstones
        for kind, (removed, restored) in asked.items():
            gone = _ids_to_remove(removed, kind, held, before.log)
            back = as_texts(check_ids(restored, f"restore_{kind}"))
            if both := {*gone.to_pylist()} & {*back.to_pylist()}:
                raise GraphrecError(f"{min(both)!r} is both removed and restored")
            if len(unknown := back.filter(~tombstones.is_removed(kind, back))):
                report_unknown(f"removed {kind} to restore", unknown.to_pylist(), len(back))
            tombstones = tombstones.with_removed(kind, gone, back)
        ingested = ingest(held, log, settings, before.tombstones, tombstones)
        unchanged = {name: getattr(before.config, name) for name in _UNSAVED}
        kept = settings.model_copy(update=unchanged | {"given": settings.given})
        store.remove_old_versions(folder)  # which a killed update may have left, with removed ids
        is_same = (ingested.tombstones, kept) == (before.tombstones, before.config)
        if is_same and items is users is None and not ingested.added:
            return Changes(0, ingested.held, ingested.barred)
        features = updated_features(held.features, settings, items, users)
        logged = without_removed(replace(ingested.log, features=features), tombstones)
        done = refit(before, logged, settings, fine_tune)
        after = replace(done.artifact, config=kept, tombstones=ingested.tombstones)
        store.publish(folder, after.write)
    removed_events = len(held.rows) + ingested.added - len(logged.rows)
    counts = {"removed_events": removed_events, "graph_rows": done.graph_rows}
    for kind in asked:
        old, new = (getattr(each.log, kind) for each in (before, after))
        stayed = int((new.encode(old.ids) != UNKNOWN).sum())
        counts |= {f"added_{kind}": len(new) - stayed, f"removed_{kind}": len(old) - stayed}
    return Changes(
        ingested.added, ingested.held, ingested.barred, **counts, fine_tuned=done.fine_tuned
    )


def _ids_to_remove(ids: Ids, kind: str, held: Interactions, sessions: Interactions) -> pa.Array:
    """Return the ids as the model spells them. Unknown ids are kept, and session ids refused."""
    texts, known = as_texts(check_ids(ids, f"remove_{kind}")), getattr(held, kind)
    found = known.find(texts, f"{kind} to remove")
    if kind == "users" and (sessions.users.encode(texts.filter(found == UNKNOWN)) != UNKNOWN).any():
        raise GraphrecError("a user is removed with all their sessions; leave out the #n")
    return pc.coalesce(picked(known.ids, found), texts)


def _settings(
    before: Artifact, given: ConfigSource, sources: dict[str, Any], fine_tune: bool
) -> Config:
    """Return the saved config with this update's settings, or raise if one cannot be changed."""
    saved, asked = before.config, flat(given)
    # A column that was given by position is looked up by name, since the next file may move it.
    named = {
        f"read.columns.{role}": name
        for role, name in before.log.origin.columns.items()
        if role in saved.read.columns and not re.fullmatch(r"column\d+", name)
    }
    for group, source in sources.items():  # the separator of a CSV says nothing of a dataframe
        paths, own = paths_in(source), getattr(saved, group)
        for key in unused_settings(format_of(paths[0], own) if paths else "dataframe", own):
            named[f"{group}.{key}"] = type(own).model_fields[key].default
    settings = saved.with_values(named | asked)
    held, now = saved.flat_values(), settings.flat_values()
    changed = {key: value for key, value in asked.items() if now.get(key) != held.get(key)}
    for key in changed:
        if not key.startswith(_ADJUSTABLE) or key.removeprefix("read.") in EVENT_SETTINGS:
            raise GraphrecError(f"an update cannot change {key}; that takes training anew")
    refuse_unused(changed, [unused_in_updating(settings, before.log, fine_tune, sources)])
    persistent = {key: value for key, value in changed.items() if not key.startswith(_UNSAVED)}
    return settings.model_copy(update={"given": saved.given | persistent})
