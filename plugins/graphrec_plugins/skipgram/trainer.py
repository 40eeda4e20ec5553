"""Skip-gram and CBOW (Mikolov et al. 2013), with threads that share the tables without locks."""

import logging
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from graphrec.data.ragged import running_total
from graphrec.errors import GraphrecError
from graphrec.jit import in_threads, zero_table
from graphrec.models.recipes import DEFAULT_DIM
from graphrec.progress import progress_bar
from graphrec.settings import Settings
from graphrec_plugins.skipgram import tables
from graphrec_plugins.skipgram.block import STRIDE
from graphrec_plugins.skipgram.corpus import Corpus
from graphrec_plugins.skipgram.sweep import NONE, Rules, SamplingTables, sweep

logger = logging.getLogger("graphrec")

FINAL_RATE = 0.004  # as a share of the first
VISITS = 600  # for the average item; word2vec's five epochs leave a sparse log half learned
MAX_EPOCHS = 200
LOSSES_SHOWN = 10
DIVERGED_LOSS = 1.5  # for each pair; guessing costs 0.69
NOTHING_TO_LEARN = (
    "nothing to learn: no two items occur together, or embedding.subsample dropped them"
)

Negatives = Annotated[int, Field(ge=0, le=1000)]
Window = Annotated[int, Field(ge=1, le=100_000)]


@dataclass(frozen=True, eq=False)
class Fitted:
    """The result of skip-gram training.

    Attributes:
        vectors: [items, dim] input vectors.
        outputs: [items, dim] output vectors, which stand for an item when it is predicted.
        trained: [items, 1] mask. The other items were never in a pair, and are still random.
        losses: each epoch's mean loss over its pairs.
    """

    vectors: np.ndarray
    outputs: np.ndarray
    trained: np.ndarray
    losses: list[float]

    def learned(self) -> np.ndarray:
        """The vectors, with NaN for an item that was not trained."""
        return np.where(self.trained, self.vectors, np.float32("nan"))

    def centred(self, with_outputs: bool = False) -> np.ndarray:
        """Return `learned()` minus its mean, a shared direction that would blur the cosines.

        `with_outputs` adds each item's output vector first.
        """
        vectors = self.learned() + self.outputs if with_outputs else self.learned()
        return vectors - vectors.mean(0, np.float64, where=self.trained).astype(np.float32)


class SkipGram(Settings):
    """The settings and the training loop that item2vec, node2vec and siamese share.

    With one thread, a seed gives identical vectors. With more, their updates interleave.
    """

    min_epochs: ClassVar[int] = 10
    dim: PositiveInt = DEFAULT_DIM
    epochs: PositiveInt | None = None
    learning_rate: PositiveFloat = 0.025
    negatives: Negatives = 5
    noise_exponent: Annotated[float, Field(ge=-2, le=2)] = 0.75
    subsample: NonNegativeFloat | None = None
    hierarchical: bool = False
    cbow: bool = False
    threads: PositiveInt = 1

    @model_validator(mode="after")
    def _has_something_to_learn(self) -> Self:
        if not self.negatives and not self.hierarchical:
            raise ValueError("with no negatives and no hierarchical softmax, nothing is learned")
        return self

    def unused_settings(self) -> dict[str, str]:
        """Map each setting that the others leave with no effect to a phrase that says when."""
        return {} if self.negatives else {"noise_exponent": "with embedding.negatives=0"}

    def refuse_unused(self, **others: str) -> None:
        """Raise an error if an unused setting, or one named in `others`, is not at its default.

        This is not a validator, because a saved model with such settings must still open.
        """
        for key, circumstance in (self.unused_settings() | others).items():
            if getattr(self, key) != type(self).model_fields[key].default:
                raise GraphrecError(f"embedding.{key} has no effect {circumstance}; leave it out")

    def fit(
        self,
        corpus: Corpus,
        window: int,
        seed: int = 0,
        *,
        shrink: bool = True,
        tied: bool = False,
        groups: np.ndarray | None = None,
        group_negatives: int = 0,
    ) -> Fitted:
        """Learn a vector for each item from the items within `window` positions of it.

        Args:
            shrink: draw each position's window from 1 to `window`, as word2vec does.
            tied: use one table for an item as input and as output.
            groups: each item's group or −1, from which `group_negatives` more are drawn.
        """
        self.refuse_unused()
        counts = corpus.counts()
        if not counts.any():
            raise GraphrecError(NOTHING_TO_LEARN)
        if tied and self.hierarchical:
            raise GraphrecError("a tree's nodes are not items, so they cannot share one table")
        lookups = self._lookups(counts, groups)
        extra_negatives = 0 if groups is None else group_negatives
        rules = Rules(window, shrink, self.negatives, extra_negatives, self.cbow)
        inputs, outputs = self._tables(len(counts), max(len(counts), len(lookups.parents)), seed)
        outputs = inputs if tied else outputs
        start, met = inputs[:, :1].copy(), np.zeros(len(counts), bool)
        chunks, epochs = len(corpus), self.epochs_for(counts)
        losses: list[float] = []

        def rate(done: int) -> float:
            return self.learning_rate * (1 - (1 - FINAL_RATE) * done / (chunks * epochs))

        def train(task: int) -> tuple[float, int]:
            rng = np.random.default_rng([seed, 1, task])
            sequences, converted, weights = corpus.chunk(task % chunks, rng)
            chunk = sequences.values, sequences.offsets, converted, weights
            rates = rate(task), rate(task + 1)
            result = sweep(*chunk, inputs, outputs, met, rules, lookups, rates, rng)
            show(task + 1, f"epoch {epoch + 1}" + "".join(f", loss {x:.4f}" for x in losses[-1:]))
            return result

        with progress_bar("skip-gram", chunks * epochs) as show:
            for epoch in range(epochs):
                tasks = range(epoch * chunks, (epoch + 1) * chunks)
                loss, pairs = np.sum(in_threads(train, tasks, self.threads), axis=0)
                losses.append(float(loss / pairs) if pairs else np.nan)
        unpadded = np.s_[: len(counts), : self.dim]
        trained = met[:, None] & (inputs[:, :1] != start)
        fitted = Fitted(inputs[unpadded], outputs[unpadded], trained, losses)
        self._check(fitted, met)
        shown = sorted({*range(0, epochs, -(-epochs // LOSSES_SHOWN)), epochs - 1})
        curve = ", ".join(f"{epoch + 1}: {losses[epoch]:.3f}" for epoch in shown)
        logger.info(f"Skip-gram loss by epoch: {curve}")
        return fitted

    def epochs_for(self, counts: np.ndarray) -> int:
        """Return `epochs` if set, or else about enough to visit the average item `VISITS` times."""
        kept = counts * np.minimum(tables.keep_rates(counts, self.subsample_for(counts)), 1)
        enough = VISITS / kept[counts > 0].mean()
        return self.epochs or round(np.clip(enough, self.min_epochs, MAX_EPOCHS))

    def subsample_for(self, counts: np.ndarray) -> float:
        """Return `subsample` if set, or else word2vec's threshold of 0.001.

        That default is raised for a small catalogue, where it would thin out ordinary items too.
        """
        if self.subsample is None:
            return max(1e-3, 3 / np.count_nonzero(counts))
        return self.subsample

    def _check(self, fitted: Fitted, met: np.ndarray) -> None:
        if fitted.losses[-1] > DIVERGED_LOSS or not np.isfinite(fitted.vectors).all():
            raise GraphrecError(
                f"training diverged; lower embedding.learning_rate from {self.learning_rate:g}"
            )
        if np.isnan(fitted.losses).all() or not met.any():
            raise GraphrecError(NOTHING_TO_LEARN)

    def _tables(self, items: int, nodes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return random [items, width] inputs and zero [nodes, width] outputs, padded for SIMD."""
        width = -(-self.dim // STRIDE) * STRIDE
        inputs = zero_table(items, width)
        np.random.default_rng([seed, 0]).random(out=inputs, dtype=np.float32)
        inputs -= 0.5
        # Wider than word2vec's 1 / dim, from which a short run spends long just growing.
        inputs *= (np.arange(width) < self.dim) * np.float32(self.dim**-0.5)
        return inputs, zero_table(nodes, width)

    def _lookups(self, counts: np.ndarray, groups: np.ndarray | None) -> SamplingTables:
        keep = tables.keep_rates(counts, self.subsample_for(counts))
        chances, aliases = tables.alias_table(tables.noise_weights(counts, self.noise_exponent))
        no_tree = np.empty(0, np.int32), np.empty(0, np.int8)
        parents, turns = tables.huffman_tree(counts) if self.hierarchical else no_tree
        spans, members = _group_tables(np.empty(0, np.int64) if groups is None else groups)
        return SamplingTables(keep, chances, aliases, parents, turns, spans, members)


def _group_tables(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `group_spans` and `group_members` of `SamplingTables`, from [items] groups."""
    bounds = running_total(np.bincount(groups - NONE))
    spans = bounds[(groups - NONE)[:, None] + np.arange(2)] * (groups != NONE)[:, None]
    return spans, np.argsort(groups, kind="stable").astype(np.int32)
