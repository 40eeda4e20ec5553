"""Whatever model is saved in a folder takes over the folder's list of removed users and items."""

import logging
from dataclasses import replace
from pathlib import Path

from graphrec.data.interactions import Interactions
from graphrec.data.sessions import cut_into_sessions, joined_sessions
from graphrec.errors import GraphrecError
from graphrec.incremental.refit import refit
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
        rows = joined_sessions(log.logged_rows, log.origin.session_gap)
        return _reported(log.with_rows(rows), self.removed, self.folder).resolved()

    def save(self, artifact: Artifact) -> Artifact:
        tombstones = artifact.tombstones.joined_with(self.removed)
        return save(replace(artifact, tombstones=tombstones), self.folder)


def save(artifact: Artifact, folder: Path) -> Artifact:
    """Publish a model. Ids that were removed from the folder, and that it still holds, go first."""
    store.check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with store.lock(folder):
        tombstones = artifact.tombstones.joined_with(_removed_from(folder))
        if tombstones != artifact.tombstones:
            log = _reported(as_logged(artifact), tombstones, folder)
            done = refit(artifact, log, artifact.config, fine_tune=False)
            artifact = replace(done.artifact, tombstones=tombstones)
        store.publish(folder, artifact.write)
    return artifact


def as_logged(artifact: Artifact) -> Interactions:
    """A model's rows as they were logged, by user and not by session, with all of its titles."""
    log = artifact.log
    rows = joined_sessions(log.logged_rows, log.origin.session_gap)
    return Interactions(rows, log.origin, replace(log.features, titles=artifact.titled))


def without_removed(log: Interactions, tombstones: Tombstones) -> Interactions:
    """For a log as `as_logged` gives it: without the removed ids, and cut into sessions again."""
    kept = tombstones.applied_to(log)
    return kept.with_rows(cut_into_sessions(kept.rows, log.origin.session_gap))


def _reported(log: Interactions, removed: Tombstones, folder: Path) -> Interactions:
    if not len((kept := without_removed(log, removed)).rows):
        raise GraphrecError(f"every event is of a user or item removed from {folder}")
    count = len(log.rows) - len(kept.rows)
    logger.warning(f"Rows left out for users or items removed from {folder}: {count:,}.")
    return kept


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
