"""Whatever model is saved in a folder takes over the folder's list of removed users and items."""

import logging
from dataclasses import replace
from pathlib import Path

from graphrec.data.interactions import Interactions
from graphrec.data.outcomes import resolved
from graphrec.data.sessions import cut_into_sessions, joined_sessions
from graphrec.errors import GraphrecError
from graphrec.incremental.update import refitted
from graphrec.persistence import store
from graphrec.persistence.artifact import Artifact
from graphrec.persistence.tombstones import Tombstones

logger = logging.getLogger("graphrec")


class Retrain:
    """A model that is about to be trained into a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.removed = folder, _removed_from(folder)

    def allowed(self, log: Interactions) -> Interactions:
        """What it may be trained on."""
        if not self.removed.bars_any:
            return log
        return resolved(_without(self.removed, log.logged_rows, self.folder)).positives()

    def save(self, trained: Artifact) -> Artifact:
        return save(
            replace(trained, tombstones=trained.tombstones.joined_with(self.removed)), self.folder
        )


def save(trained: Artifact, folder: Path) -> Artifact:
    """Ids that were removed from the folder, and that the model does not know of, go now."""
    store.check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with store.lock(folder):
        if (
            tombstones := trained.tombstones.joined_with(_removed_from(folder))
        ) != trained.tombstones:
            rows = trained.log.logged_rows
            rows = replace(rows, features=replace(rows.features, titles=trained.titled))
            rows = _without(tombstones, rows, folder)
            trained = replace(
                refitted(trained, rows, trained.config, False)[0], tombstones=tombstones
            )
        store.publish(folder, trained.write)
    return trained


def _without(removed: Tombstones, rows: Interactions, folder: Path) -> Interactions:
    gap = rows.origin.settings.get("session_gap")
    kept = removed.applied_to(joined_sessions(rows, gap))
    if not len(kept):
        raise GraphrecError(f"every event is of a user or item removed from {folder}")
    count = len(rows) - len(kept)
    logger.warning(f"Rows left out for users or items removed from {folder}: {count:,}.")
    return cut_into_sessions(kept, gap)


def _removed_from(folder: Path) -> Tombstones:
    """Damage to any other file does not matter."""
    if not (folder / store.POINTER).exists():
        return Tombstones()
    try:
        return replace(
            store.open_current(folder, Tombstones.read, only=Tombstones.FILE), batches=[]
        )
    except GraphrecError as error:
        raise GraphrecError(f"{error}, so its removed ids are lost; use another folder") from None
