"""Cornac: graphrec's models as recommenders for an `Experiment`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

import graphrec
from graphrec.config import ConfigSource
from graphrec.data.interactions import Interactions
from graphrec.data.query import Query
from graphrec.data.ragged import Ragged
from graphrec.data.sampling.examples import Examples
from graphrec.data.vocabulary import UNKNOWN, Vocabulary, as_texts
from graphrec.models.resolve import configure, title_of
from graphrec_plugins.hosts import require

require("cornac", "pip install cornac")

from cornac.models import NextItemRecommender, Recommender  # noqa: E402


class Graphrec(Recommender):
    """A Cornac recommender that trains a graphrec model, and keeps it as `fitted`.

    The arguments are those of `graphrec.train`, and `name` is the model's name in Cornac. Every
    rating counts as an event. Events are in time order if they have times, and else as given.
    """

    def __init__(
        self,
        model: str | None = None,
        embedding: str | None = None,
        *,
        seed: int | None = None,
        config: ConfigSource = None,
        name: str | None = None,
    ) -> None:
        self.model, self.embedding, self.seed, self.config = model, embedding, seed, config
        super().__init__(name or f"graphrec {title_of(self._settings())}")

    def fit(self, train_set: Any, val_set: Any = None) -> Self:
        super().fit(train_set, val_set)
        if self.trainable:
            log, ids = self._log(train_set), as_texts(train_set.iid_map)
            compacted = log.with_rows(log.rows.compacted())
            self.fitted = graphrec.train(compacted, config=self._settings())
            self._histories, self._items = log.sequences, self.fitted.items.encode(ids)
        return self

    def score(self, user_idx: int, item_idx: int | None = None) -> Any:
        """Score one item, or all items. An unknown user gets the items' popularity."""
        history = self._histories[user_idx] if self.knows_user(user_idx) else ()
        if item_idx is None:
            return self._scores(history, np.arange(self.total_items))
        return self._scores(history, [item_idx])[0]

    def _scores(self, history: Sequence[int] | np.ndarray, items: Any) -> np.ndarray:
        known = self._to_model_indices(history)
        query = Query.of_histories(Ragged.from_matrix(known[None, known != UNKNOWN]))
        examples = Examples.after(query, self._to_model_indices(items)[None])
        return self.fitted.predictor.score(examples, fall_back=True)[0]

    def _to_model_indices(self, items: Any) -> np.ndarray:
        """Map Cornac's item indices to the fitted model's, with `UNKNOWN` for unseen items.

        Cornac numbers the items that only its test set has after those of the training set.
        """
        items = np.asarray(items, np.int64)
        given = (items >= 0) & (items < len(self._items))
        return np.where(given, self._items[items * given], UNKNOWN)

    def _log(self, train_set: Any) -> Interactions:
        owners, items = self._owners(train_set), train_set.uir_tuple[1]
        times = np.arange(len(items)) if train_set.timestamps is None else train_set.timestamps
        lengths = np.bincount(owners, minlength=train_set.num_users)
        sequences = Ragged.from_lengths(items[np.lexsort((times, owners))], lengths)
        return Interactions.of_indices(sequences, Vocabulary(as_texts(train_set.iid_map)))

    def _owners(self, train_set: Any) -> np.ndarray:
        """Return the index of the sequence that each event belongs to."""
        return train_set.uir_tuple[0]

    def _settings(self) -> Any:
        return configure(self.config, model=self.model, embedding=self.embedding, seed=self.seed)


class GraphrecNextItem(Graphrec, NextItemRecommender):
    """The variant for Cornac's `NextItemEvaluation`, in which each session is a sequence."""

    def score(self, user_idx: int, history_items: Sequence[int], **_: Any) -> Any:  # type: ignore[override]
        return self._scores(history_items, np.arange(self.total_items))

    def _owners(self, train_set: Any) -> np.ndarray:
        return train_set.session_indices
