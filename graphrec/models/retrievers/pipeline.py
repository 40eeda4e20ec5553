"""A two-stage model: several retrievers generate candidates, and a network re-ranks them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from graphrec import registry
from graphrec.config import Config, ModelChoice, Names
from graphrec.data.interactions import Interactions
from graphrec.data.query import Query
from graphrec.data.ragged import Ragged
from graphrec.errors import GraphrecError, unknown
from graphrec.graph.csr import CsrMatrix
from graphrec.models.encoder import EncoderRecipe
from graphrec.models.recipes import RetrieverRecipe, Space
from graphrec.models.spreading import weigh_by_recency
from graphrec.nn.layers.feed_forward import feed_forward
from graphrec.nn.weights import restored
from graphrec.recall.arrays import Arrays, under
from graphrec.recall.filters import ItemFilter
from graphrec.recall.popularity import Popular
from graphrec.recall.retriever import Retriever, Scores

_DEFAULT_RETRIEVERS = ("graph", "graph-next", "graph-wide", "swing", "ppr", "dssm")
_OWN_EVENTS = 50  # the latest events whose items are candidates too, if eligible


class PipelineRecipe(RetrieverRecipe):
    """The settings of a two-stage model.

    Args:
        retrievers: the names of the first stage's retrievers.
        parts: each retriever's settings, under its name.
        candidates: how many candidates each retriever contributes.
        hidden: the widths of the re-ranker's hidden layers.
    """

    fitter: ClassVar[Any] = "graphrec.training.pipeline:PipelineFitter"
    takes_embedding: ClassVar[bool] = True
    embedding_settings: ClassVar[Mapping[str, Any]] = EncoderRecipe.embedding_settings
    training: ClassVar[Mapping[str, Any]] = EncoderRecipe.training

    retrievers: Annotated[Names, Field(min_length=1)] = _DEFAULT_RETRIEVERS
    parts: dict[str, dict[str, Any]] = Field(default_factory=dict)
    candidates: PositiveInt = 50
    hidden: tuple[PositiveInt, ...] = (64, 32)

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        recipe = super().parse(values, prefix)
        if unknown_part := min(recipe.parts.keys() - recipe.retrievers, default=None):
            raise unknown("part of the pipeline", unknown_part, recipe.retrievers)
        parts = {name: part.model_dump(mode="json") for name, part in recipe.recipes().items()}
        return recipe.model_copy(update={"parts": parts})

    def space(self) -> Space:
        """Return the search spaces of its learned retrievers, or of all if none is learned."""
        recipes = self.recipes()
        learned = {name: each for name, each in recipes.items() if each.takes_embedding}
        return {
            key.replace("model.", f"model.parts.{name}.", 1): spec
            for name, recipe in (learned or recipes).items()
            for key, spec in recipe.space().items()
        }

    def recipes(self) -> dict[str, RetrieverRecipe]:
        if any(issubclass(registry.retrievers[name], PipelineRecipe) for name in self.retrievers):
            raise GraphrecError("a pipeline cannot be one of its own retrievers")
        own = {name: self.parts.get(name, {}) for name in self.retrievers}
        return {n: registry.retrievers[n].parse(own[n], f"model.parts.{n}.") for n in own}

    @property
    def learns(self) -> bool:
        return any(each.learns for each in self.recipes().values())

    def part_configs(self, config: Config) -> dict[str, Config]:
        choices = {name: ModelChoice(name=name, **own) for name, own in self.parts.items()}
        return {name: config.model_copy(update={"model": each}) for name, each in choices.items()}

    def min_bytes(self, log: Interactions) -> int:
        return sum(each.min_bytes(log) for each in self.recipes().values())

    def candidate_generator(self, arrays: Arrays, device: str) -> "CandidateGenerator":
        recipes = self.recipes().items()
        retrievers = [each.open(under(f"parts.{name}", arrays), device) for name, each in recipes]
        return CandidateGenerator(retrievers, Popular(arrays["counts"]), self.candidates)

    def open(self, arrays: Arrays, device: str) -> Retriever:
        weights = under("reranker", arrays)
        reranker = restored(lambda: Reranker(len(weights["centre"]), self.hidden), weights, "cpu")
        return Pipeline(self.candidate_generator(arrays, device), reranker)


@dataclass(frozen=True, eq=False)
class CandidateGenerator:
    """The first stage: fitted retrievers, which each contribute `depth` candidates."""

    retrievers: Sequence[Retriever]
    popular: Popular
    depth: int

    def read(self, query: Query) -> "RerankFeatures":
        """Run every retriever on the query."""
        own = weigh_by_recency(query.histories.latest(_OWN_EVENTS), 1).sum_duplicates()
        return RerankFeatures(self, [each.scores(query) for each in self.retrievers], own)


@dataclass(frozen=True, eq=False)
class RerankFeatures:
    """The first stage's output for a batch, from which come candidates and their features.

    Attributes:
        scores: each retriever's scores.
        own: each history's own items, weighted by recency.
    """

    stage: CandidateGenerator
    scores: Sequence[Scores]
    own: CsrMatrix

    def candidates(self, k: int, eligible: ItemFilter) -> Ragged:
        """Return the union of each retriever's best items and the history's own eligible ones."""
        found = [each.best(max(k, self.stage.depth), eligible) for each in self.scores]
        return CsrMatrix.joined(*found, eligible.best(self.own, _OWN_EVENTS)).sum_duplicates().items

    def features(self, candidates: Ragged) -> np.ndarray:
        """Return [candidates, features]. No row depends on which other candidates there are."""
        sources = [*self.scores, self.stage.popular]
        columns = [column for each in sources for column in each.features(candidates)]
        variety = np.repeat(np.log1p(self.own.items.lengths, dtype=np.float32), candidates.lengths)
        return np.stack([*columns, np.sqrt(self.own.at(candidates)), variety], axis=1)


class Reranker(nn.Module):
    """Maps [candidates, features] to the log odds that each candidate is the next item."""

    centre: Tensor
    scale: Tensor

    def __init__(self, features: int, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.blend, self.network = nn.Linear(features, 1), feed_forward(features, *hidden, 1)
        nn.init.constant_(self.blend.weight, 1 / features)
        nn.init.constant_(self.blend.bias, -5)  # about 1 / the number of candidates
        for last in self.network[-1].parameters():
            nn.init.zeros_(last)

    def standardise(self, features: Tensor) -> None:
        """Set the input's centre and scale from [rows, features]. A constant feature is zeroed.

        Training learns nothing about such a feature, so it must not count if it varies later.
        """
        if len(features) > 1:
            std, self.centre = torch.std_mean(features, dim=0)
            self.scale = torch.where(std > 1e-6, 1 / std, 0)

    def forward(self, features: Tensor) -> Tensor:
        x = (features - self.centre) * self.scale
        return (self.blend(x) + self.network(x))[:, 0]


class Pipeline(Retriever):
    gives_logits = True

    def __init__(self, stage: CandidateGenerator, reranker: Reranker) -> None:
        self.stage, self.reranker, parts = stage, reranker, stage.retrievers
        self.max_history = max(_OWN_EVENTS, *(each.max_history for each in parts))
        self.vectors = self.core.vectors
        self.edges = next((each.edges for each in parts if each.edges is not None), None)

    @property
    def core(self) -> Retriever:
        return next((each for each in self.stage.retrievers if each.vectors is not None), self)

    def scores(self, query: Query) -> Scores:
        return _Reranked(self.stage.read(query), self.reranker)


@dataclass(frozen=True, eq=False)
class _Reranked(Scores):
    first_stage: RerankFeatures
    reranker: Reranker

    def best(self, k: int, eligible: ItemFilter) -> CsrMatrix:
        return self.best_among(self.first_stage.candidates(k, eligible), k)

    @torch.no_grad()
    def at(self, candidates: Ragged) -> np.ndarray:
        return self.reranker(torch.from_numpy(self.first_stage.features(candidates))).numpy()
