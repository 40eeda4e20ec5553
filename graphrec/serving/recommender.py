"""A trained model that takes raw ids and gives raw ids."""

import logging
from collections.abc import Iterable, Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from graphrec.data.examples import Examples
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import UNKNOWN, Vocabulary
from graphrec.errors import GraphrecError
from graphrec.nn.devices import pick_device
from graphrec.nn.embedding import FrozenEmbedding
from graphrec.recall.topk import top_k
from graphrec.serving import store
from graphrec.serving.trained import Trained

logger = logging.getLogger("graphrec")

# Above this share of repeats, what a user has had before is worth recommending again.
REPEATS_ARE_COMMON = 0.1
_USERS_PER_TABLE = 256


class Recommendation(NamedTuple):
    item: str
    score: float


class Recommender:
    """Made by `graphrec.train` or `graphrec.load`. Unknown ids are reported through `logging`."""

    def __init__(self, trained: Trained, device: str = "auto") -> None:
        self.trained = trained
        self.config, self.summary, self.graph = trained.config, trained.summary, trained.graph
        self.users, self.items = trained.log.users, trained.log.items
        with torch.random.fork_rng(devices=[]):
            frozen = FrozenEmbedding(torch.from_numpy(trained.vectors))
            self.ranker = self.config.ranker_recipe().build(frozen)
        state = self.ranker.state_dict()
        state |= {
            name: torch.from_numpy(weights)
            for name, weights in trained.weights.items()
            if not name.startswith("embedding.")
        }
        self.ranker.load_state_dict(state, assign=True)
        self.ranker.to(pick_device(device))

    def __repr__(self) -> str:
        names = f"{self.config.model.name} + {self.config.embedding.name}"
        return f"Recommender({names}, trained on {self.trained.log})"

    @property
    def recommends_seen(self) -> bool:
        """Whether results include a user's own items by default, as they do if users repeat."""
        return self.summary.repeat_rate > REPEATS_ARE_COMMON

    def score(self, users: Iterable[Any], items: Iterable[Any]) -> np.ndarray:
        """A score from 0 to 1 for each user and item in turn, given all the user's events.

        An unknown user has an empty history, and an unknown item the zero vector.
        """
        rows = _encode(self.users, users, "users, scored with no history")
        candidates = _encode(self.items, items, "items, scored with a zero vector")
        if len(rows) != len(candidates):
            raise GraphrecError(f"got {len(rows)} users and {len(candidates)} items to pair up")
        sequences, known = self.trained.log.sequences, rows != UNKNOWN
        depths = sequences.lengths[rows] * known
        logits = self.ranker.predict(Examples(sequences, rows * known, depths, candidates[:, None]))
        return _sigmoid(logits[:, 0])

    def recommend(
        self,
        user: Any = None,
        *,
        history: Iterable[Any] | None = None,
        k: int = 10,
        include_seen: bool | None = None,
    ) -> list[Recommendation]:
        """The k best items for a user, or for a bare history given oldest first."""
        if (user is None) == (history is None):
            raise GraphrecError("give either a user or a history")
        if history is not None:
            items = _encode(self.items, history, "items, skipped")
            items = items[items != UNKNOWN]
        else:
            (row,) = _encode(self.users, [user], "users, given what suits a first visit")
            items = self.trained.log.sequences[row] if row != UNKNOWN else np.empty(0, np.int32)
        return self._named(*self._best(items, k, include_seen))

    def recommend_all(self, k: int = 10, include_seen: bool | None = None) -> Iterator[pa.Table]:
        """Every user's recommendations, as tables of user, item, rank and score."""
        for first in range(0, len(self.users), _USERS_PER_TABLE):
            users = range(first, min(first + _USERS_PER_TABLE, len(self.users)))
            best = [self._best(self.trained.log.sequences[user], k, include_seen) for user in users]
            items = Ragged.from_lists(items for items, _ in best)
            yield pa.table(
                {
                    "user": self.users.decode(first + items.owners()),
                    "item": self.items.decode(items.values),
                    "rank": items.ranks() + 1,
                    "score": np.concatenate([scores for _, scores in best]),
                }
            )

    def similar(self, item: Any, k: int = 10) -> list[Recommendation]:
        """The k items whose vectors have the highest cosine with this item's."""
        (index,) = self.items.encode([item])
        if index == UNKNOWN:
            raise GraphrecError(f"unknown item {str(item)!r}: it has no events in the model's log")
        cosines = (self._directions @ self._directions[index]).numpy()
        cosines[index] = -np.inf
        nearest = top_k(cosines, k)
        return self._named(nearest, cosines[nearest])

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a new folder, or replace the model in one. Any other folder is refused."""
        store.publish(Path(folder), self.trained.write)

    def _best(
        self, history: np.ndarray, k: int, include_seen: bool | None
    ) -> tuple[np.ndarray, np.ndarray]:
        catalogue = np.arange(len(self.items))[None]
        only = Examples(
            Ragged.from_lists([history]), np.array([0]), np.array([len(history)]), catalogue
        )
        logits = self.ranker.predict(only)[0]
        if not (self.recommends_seen if include_seen is None else include_seen):
            logits[history] = -np.inf
        best = top_k(logits, k)
        return best, _sigmoid(logits[best])

    def _named(self, items: np.ndarray, scores: np.ndarray) -> list[Recommendation]:
        return list(map(Recommendation, self.items.decode(items).to_pylist(), scores.tolist()))

    @cached_property
    def _directions(self) -> torch.Tensor:
        return torch.nn.functional.normalize(torch.from_numpy(self.trained.vectors))


def load(folder: str | PathLike[str], device: str = "auto") -> Recommender:
    """Open a saved model. A damaged folder or a newer format raises `GraphrecError`."""
    return Recommender(store.open_current(Path(folder), Trained.read), device)


def _encode(vocabulary: Vocabulary, ids: Iterable[Any], fate: str) -> np.ndarray:
    if isinstance(ids, str):
        raise GraphrecError(f"expected a list of ids, not the single text {ids!r}")
    ids = ids if isinstance(ids, pa.Array | pa.ChunkedArray) else list(ids)
    indices = vocabulary.encode(ids)
    if (strangers := np.flatnonzero(indices == UNKNOWN)).size:
        sample = ", ".join(repr(str(ids[place])) for place in strangers[:3].tolist())
        more = ", …" * (len(strangers) > 3)
        logger.warning(f"unknown {fate}: {sample}{more} ({len(strangers):,} of {len(indices):,})")
    return indices


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    """In double precision, so that confident scores stay distinct."""
    return torch.from_numpy(logits).double().sigmoid().numpy()
