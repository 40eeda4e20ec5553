"""A model trained anew takes over its folder's list of removed users and items."""

import logging
from dataclasses import replace
from pathlib import Path

from graphrec.data.interactions import Interactions
from graphrec.data.ledger import Ledger
from graphrec.data.sessions import cut_into_sessions, joined_sessions
from graphrec.errors import GraphrecError
from graphrec.serving import store
from graphrec.serving.trained import Trained
from graphrec.training.update import refitted

logger = logging.getLogger("graphrec")


class Successor:
    def __init__(self, folder: Path) -> None:
        self.folder, self.removed = folder, _removed_from(folder)

    def allowed(self, log: Interactions) -> Interactions:
        """What it may be trained on."""
        if not self.removed.bars_any:
            return log
        return self._without(
            self.removed, log.rows, log.origin.settings.get("session_gap")
        ).positives()

    def save(self, trained: Trained) -> Trained:
        """Ids that were removed while it trained go now, as they would in an update."""
        with store.lock(self.folder):
            if (removed := _removed_from(self.folder)) != self.removed:
                rows, config = trained.log.rows, trained.config
                rows = replace(rows, features=replace(rows.features, titles=trained.titled))
                rows = self._without(removed, rows, config.read.session_gap)
                trained = refitted(trained, rows, config, fine_tune=False)[0]
            trained = replace(trained, ledger=replace(removed, batches=trained.ledger.batches))
            store.publish(self.folder, trained.write)
        return trained

    def _without(self, removed: Ledger, rows: Interactions, gap: float | None) -> Interactions:
        kept = removed.applied_to(joined_sessions(rows, gap))
        if not len(kept):
            raise GraphrecError(f"every event is of a user or item removed from {self.folder}")
        count = len(rows) - len(kept)
        logger.warning(f"Rows left out for users or items removed from {self.folder}: {count:,}.")
        return cut_into_sessions(kept, gap)


def _removed_from(folder: Path) -> Ledger:
    """Damage to any other file does not matter."""
    if not (folder / store.POINTER).exists():
        return Ledger()
    try:
        return replace(store.open_current(folder, Ledger.read, only=Ledger.FILE), batches=[])
    except GraphrecError as error:
        raise GraphrecError(f"{error}, so its removed ids are lost; use another folder") from None
