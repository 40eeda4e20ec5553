"""Saving a model in a folder so that the users and items removed from it stay removed."""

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
    """Applies a folder's tombstones to a new model that is trained to be saved there."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.removed = folder, _removed_from(folder)

    def allowed(self, log: Interactions) -> Interactions:
        """Return the log without the rows of users and items that were removed from the folder."""
        if not self.removed.has_removals:
            return log
        rows = joined_sessions(log.logged_rows, log.origin.session_gap)
        return _drop_and_report(log.with_rows(rows), self.removed, self.folder).resolved()

    def save(self, artifact: Artifact) -> Artifact:
        """Save the trained model with the folder's tombstones, and return it as saved."""
        tombstones = artifact.tombstones.joined_with(self.removed)
        return save(replace(artifact, tombstones=tombstones), self.folder)


def save(artifact: Artifact, folder: Path) -> Artifact:
    """Save a model as the folder's current version, and return it as saved.

    If the folder has tombstones that the model lacks, those ids are first removed from the model.
    """
    store.check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with store.lock(folder):
        tombstones = artifact.tombstones.joined_with(_removed_from(folder))
        if tombstones != artifact.tombstones:
            log = _drop_and_report(as_logged(artifact), tombstones, folder)
            done = refit(artifact, log, artifact.config, fine_tune=False)
            artifact = replace(done.artifact, tombstones=tombstones)
        store.publish(folder, artifact.write)
    return artifact


def as_logged(artifact: Artifact) -> Interactions:
    """Return a model's log as it was logged, by user and not by session, with its titles."""
    log = artifact.log
    rows = joined_sessions(log.logged_rows, log.origin.session_gap)
    return Interactions(rows, log.origin, replace(log.features, titles=artifact.title_table))


def without_removed(log: Interactions, tombstones: Tombstones) -> Interactions:
    """Drop the removed ids from a log that `as_logged` returned, and cut it into sessions again."""
    kept = tombstones.applied_to(log)
    return kept.with_rows(cut_into_sessions(kept.rows, log.origin.session_gap))


def _drop_and_report(log: Interactions, removed: Tombstones, folder: Path) -> Interactions:
    """Apply `without_removed`, and log how many rows it dropped. Raise if none is left."""
    if not len((kept := without_removed(log, removed)).rows):
        raise GraphrecError(f"every event is of a user or item removed from {folder}")
    count = len(log.rows) - len(kept.rows)
    logger.warning(f"Rows left out for users or items removed from {folder}: {count:,}.")
    return kept


def _removed_from(folder: Path) -> Tombstones:
    """Read the ids that were removed from a folder's model, even if its other files are damaged."""
    if not (folder / store.POINTER).exists():
        return Tombstones()
    try:
        saved = store.open_current(folder, Tombstones.read, only=Tombstones.FILE)
        return replace(saved, batches=[])
    except GraphrecError as error:
        raise GraphrecError(f"{error}, so its removed ids are lost; use another folder") from None
