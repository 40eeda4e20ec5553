"""Hot reloading of the served model whenever its folder is saved again."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphrec.errors import GraphrecError
from graphrec.persistence import store
from graphrec.persistence.artifact import Artifact
from graphrec.serving.recommender import Recommender, check_device
from graphrec.serving.requests import Request

logger = logging.getLogger("graphrec")

POLL_SECONDS = 0.5


class Served(NamedTuple):
    model: Recommender
    version: str


class ModelReloader:
    """Holds the model being served, and swaps in each newer one that is saved to `folder`.

    `served` is replaced atomically, and only by a model that has answered warm-up requests.
    `refusing` is true while the folder's latest model is one that failed to load.
    """

    def __init__(self, folder: Path, device: str) -> None:
        self.folder, self.device = folder, device
        self.seen, self.refusing = store.state_of(folder), False
        self.served, self.loads, self.refusals = self._load(), 1, 0
        check_device(device, self.served.model.artifact)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Poll the folder in a background thread for the length of the block."""
        stopped = threading.Event()

        def watch() -> None:
            while not stopped.wait(POLL_SECONDS):
                self.poll()

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def poll(self) -> None:
        """Reload the model if the folder has changed, and keep the old one if that fails.

        A refused model is tried again when its files change, as they do during a copy.
        """
        if (state := store.state_of(self.folder)) == self.seen:
            return
        self.seen = state
        try:
            self.served = self._load()
        except Exception as error:  # whatever is wrong with it, the old one is sound
            self.refusing, self.refusals = True, self.refusals + 1
            logger.warning(f"Still serving {self.served.version}: {error}")
        else:
            self.refusing, self.loads = False, self.loads + 1
            logger.info(f"Now serving {self.served.version}.")

    def _load(self) -> Served:
        """Load the folder's current model, and check it with a few warm-up requests."""
        artifact, version = store.open_current(self.folder, lambda at: (Artifact.read(at), at.name))
        model = Recommender(artifact, self.device)
        # These also load the kernels and build the lookups, which no caller should wait for.
        user, item = model.users.ids[0].as_py(), model.items.ids[0].as_py()
        explained = Request(history=[item], allow=[item], explain=True)
        requests = [Request(user), explained, Request(history=[])]
        scores = [score for each in model.answer(requests) for _, score in each.results]
        model.similar(item)
        if not np.isfinite([*scores, *model.score_items(requests[0], [item])[0]]).all():
            raise GraphrecError(f"{self.folder} is damaged: its scores are not numbers")
        return Served(model, version)
