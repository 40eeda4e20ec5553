"""A trained model that takes raw ids and gives raw ids."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from graphrec.config import LookupSettings
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import UNKNOWN, as_texts, listed, report_unknown
from graphrec.errors import GraphrecError
from graphrec.persistence import store
from graphrec.persistence.artifact import Artifact
from graphrec.serving.answering import answer, named
from graphrec.serving.batch_inference import recommend_for_all_users
from graphrec.serving.devices import check_device
from graphrec.serving.opened import Context, Opened
from graphrec.serving.pairs import score_pairs
from graphrec.serving.requests import Request, check_count, check_flag, check_id, check_ids
from graphrec.serving.results import Recommendation
from graphrec.tasks import TaskRunner, run_serially

Ids = Iterable[Any]

_FATES = {
    "user": "users, given popular items",
    "history": "items, skipped",
    "recent": "items, skipped",
    "allow": "items in the allow list",
    "block": "items in the block list",
}


class Recommender(Opened):
    """Made by `graphrec.train` or `graphrec.load`. Unknown ids are reported through `logging`."""

    def __repr__(self) -> str:
        return f"Recommender({self.config.title}, trained on {self.log})"

    def score(
        self, users: Ids, items: Ids, *, histories: Any = None, context: Context = None
    ) -> np.ndarray:
        """A score for each user and item in turn, after all the user's events or a given history.

        `context` maps features to a value for each pair; by default they are the user's latest.
        An unknown user has an empty history, and an unknown item no vector, edges or events.
        """
        users, items = check_ids(users, "users", True), check_ids(items, "items", True)
        return score_pairs(self, users, items, histories, context)

    def recommend(
        self,
        user: Any = None,
        *,
        history: Ids | None = None,
        recent: Ids | None = None,
        k: int = 10,
        include_seen: bool | None = None,
        allow: Ids | None = None,
        block: Ids | None = None,
        explain: bool = False,
        context: Context = None,
    ) -> list[Recommendation]:
        """The k best items for a user, or for a bare history given oldest first.

        `recent` items follow the user's own. Results come from `allow` if it is given, and never
        from `block`. `explain` fills in each one's `because`. An unknown user or an empty history
        gets popular items. `context` maps features to their values now.
        """
        asked: Any = (user, history, recent, k, include_seen, allow, block, explain, context)
        request = Request(*asked)  # which checks the arguments, and lists the iterables
        ((results, strangers),) = answer(self, [request])
        for field, ids in strangers.items():
            count = 1 if field == "user" else len(getattr(request, field))
            report_unknown(_FATES[field], ids, count)
        return results

    def recommend_all(
        self,
        k: int = 10,
        include_seen: bool | None = None,
        *,
        allow: Ids | None = None,
        block: Ids | None = None,
        spread: TaskRunner = run_serially,
    ) -> Iterator[pa.Table]:
        """Every user's results, as tables of user, item, rank, score and perhaps title."""
        allowed = None if allow is block is None else np.full(len(self.items), allow is None)
        for ids, name in ((allow, "allow"), (block, "block")):
            if ids is not None and allowed is not None:
                found = self.items.find(check_ids(ids, name), _FATES[name])
                allowed[found[found != UNKNOWN]] = name == "allow"
        include_seen = None if include_seen is None else check_flag(include_seen, "include_seen")
        return recommend_for_all_users(self, check_count(k), include_seen, allowed, spread)

    def similar(self, item: Any, k: int = 10) -> list[Recommendation]:
        """The k items nearest to one: by cosine, or in a model without vectors by edge weight."""
        index = self.items.find([check_id(item, "item")])
        if index[0] == UNKNOWN:
            raise GraphrecError(f"unknown item {str(item)!r}: it has no events in the model's log")
        found = self.similarity.nearest(index, check_count(k))
        return named(self, found, found.scores)

    def use_titles(self, items: Any, **options: Any) -> None:
        """Take titles from a file or table. The options are those of `read`."""
        from graphrec.data.io.catalogue import read_titles

        titles = read_titles(items, LookupSettings.parse(options), self.items)
        self.trained = replace(self.trained, titles=titles)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a new folder, or replace the model in one. Any other folder is refused.

        Users and items that were removed from that folder's model are left out of the saved copy.
        """
        from graphrec.incremental.retrain import save

        save(self.trained, Path(folder).expanduser())

    def encode_context(self, users: Ids, context: Context = None) -> dict[str, np.ndarray]:
        """The inputs `tokens` and `weights` of the exported network, if it has them."""
        if (tokens := self.tokens(as_texts(listed(users)), context)) is None:
            return {}
        rows = Ragged(tokens.indices, tokens.indptr)
        shape, places = (len(rows), rows.lengths.max(initial=1)), (rows.owners(), rows.positions())
        padded = {"tokens": np.zeros(shape, np.int64), "weights": np.zeros(shape, np.float32)}
        padded["tokens"][places], padded["weights"][places] = tokens.indices, tokens.data
        return padded


def load(folder: str | PathLike[str], device: str = "auto", *, mapped: bool = False) -> Recommender:
    """Open a saved model. A damaged folder or a newer format raises `GraphrecError`.

    If `mapped`, its arrays are read only where they are used, so nothing may overwrite the files.
    """
    trained = store.open_current(Path(folder), partial(Artifact.read, mapped=mapped))
    check_device(device, trained.config)
    return Recommender(trained, device)
