"""Item2Vec (Barkan and Koenigstein 2016), with Airbnb's options (Grbovic and Cheng, KDD 2018)."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow.compute as pc
from pydantic import Field, NonNegativeFloat

from graphrec.data.interactions import Interactions
from graphrec.data.io.lookups import read_table
from graphrec.data.roles import GROUPS
from graphrec.data.vocabulary import UNKNOWN
from graphrec.errors import GraphrecError
from graphrec.models.recipes import Pretrained, Space, TrainingData
from graphrec_plugins.skipgram.corpus import SequenceCorpus
from graphrec_plugins.skipgram.sweep import NONE
from graphrec_plugins.skipgram.trainer import Negatives, SkipGram, Window


class Item2Vec(SkipGram, Pretrained):
    """Skip-gram on all pairs of each user's set of items, or on a window of their history.

    Attributes:
        window: use the history in order, and pair only items this close.
        max_set: up to this size, a set gives all its pairs. In a larger one, each item meets
            fewer than twice this many others, drawn afresh each epoch, so the cost stays linear.
        conversion: a history's last event with at least this rating is its converted item, which
            all its items predict.
        groups: a file of item and group, such as a market. Each item gets `group_negatives` more
            negatives from its own group.
    """

    l2: NonNegativeFloat = 32.0
    window: Window | None = None
    max_set: Annotated[int, Field(ge=2, le=100_000)] = 10
    conversion: float | None = None
    groups: Path | None = None
    group_negatives: Negatives = 2

    def space(self) -> Space:
        own = {"embedding.noise_exponent": [0.0, 0.5, 0.75, 1.0]} if self.negatives else {}
        return super().space() | own

    def unused_settings(self) -> dict[str, str]:
        unused = super().unused_settings()
        if self.window is not None:
            unused["max_set"] = "with embedding.window"
        if self.groups is None:
            unused["group_negatives"] = "without embedding.groups"
        if not self.group_negatives:
            unused["groups"] = "with embedding.group_negatives=0"
        return unused

    def reads_graph(self) -> bool:
        return False

    def item_vectors(self, data: TrainingData) -> np.ndarray:
        log, seed, as_sets = data.log, data.config.seed, self.window is None
        sequences = log.item_sets if as_sets else log.sequences
        weights = _weights_in_sets(log) if as_sets else log.positives.weight
        converted = self._converted(log)
        corpus = SequenceCorpus(sequences, len(log.items), seed, as_sets, converted, weights)
        fitted = self.fit(
            corpus,
            self.window or self.max_set - 1,
            seed,
            shrink=not as_sets,
            groups=self._groups(log),
            group_negatives=self.group_negatives,
        )
        return fitted.centred()

    def _converted(self, log: Interactions) -> np.ndarray | None:
        """Return [users] converted items, with `NONE` for no conversion, or None if not enabled."""
        if self.conversion is None:
            return None
        ratings = np.empty(0) if log.positives.rating is None else log.positives.rating
        if not (converts := ratings >= np.float32(self.conversion)).any():
            raise GraphrecError(
                f"no event has a rating of {self.conversion:g} or more; "
                "name the column that marks conversions, as in --columns rating=booked"
            )
        conversions = log.sequences.where(converts)
        return np.where(conversions.lengths, conversions.values[conversions.offsets[1:] - 1], NONE)

    def _groups(self, log: Interactions) -> np.ndarray | None:
        """Read [items] group numbers, with `NONE` for no group, or None if there is no file."""
        if self.groups is None:
            return None
        table = read_table(self.groups, GROUPS).drop_null()
        items = log.items.encode(table["item"])
        labels = pc.index_in(table["group"], pc.unique(table["group"])).to_numpy()
        items, labels = items[items != UNKNOWN], labels[items != UNKNOWN]
        if not len(items):
            raise GraphrecError(f"{self.groups}: none of its items is in the log")
        groups = np.full(len(log.items), NONE)
        groups[items] = labels
        if len(conflicting := items[groups[items] != labels]):
            item = log.items.decode(conflicting)[0].as_py()
            raise GraphrecError(f"{self.groups}: item {item!r} is in more than one group")
        return groups


def _weights_in_sets(log: Interactions) -> np.ndarray | None:
    """For each item of `log.item_sets`, the weight of its user's heaviest event with it."""
    if (weights := log.positives.weight) is None:
        return None
    pairs = log.sequences.owners().astype(np.int64) * len(log.items) + log.sequences.values
    order = np.argsort(pairs)
    return np.maximum.reduceat(weights[order], np.flatnonzero(np.diff(pairs[order], prepend=-1)))
