"""Recipes for the variants of Res-embedding."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field, PositiveFloat

from graphrec.config import Dim
from graphrec.graph.domains import RESOLUTION, find_domains, graph_of_domains
from graphrec.graph.interest_graph import InterestGraph
from graphrec.models.recipes import DEFAULT_DIM, Penalised, Space, TrainingData, between, rarity
from graphrec.nn.embedding import ItemEmbedding


class Res(Penalised):
    """Res-embedding on the interest graph. A subclass names its central layer in `central`."""

    central: ClassVar[str]
    tables = 2
    dim: Dim = DEFAULT_DIM

    @classmethod
    def with_central(cls, name: str) -> type["Res"]:
        """Return a recipe class for the central layer that is registered as `name`."""

        class ResPlugged(Res):
            central = name

        return ResPlugged

    def space(self) -> Space:
        return super().space() | {"graph.window": between(1, 8), "graph.k": between(4, 32)}

    def build(self, data: TrainingData) -> ItemEmbedding:
        from graphrec.nn.res_embedding import ResEmbedding  # PyG takes seconds to import

        return ResEmbedding(data.graph, self.dim, self.central, **self.options(data))


class ResMean(Res):
    central = "mean"


class ResGCN(Res):
    central = "gcn"


class ResAttention(Res):
    central = "attention"


class Smooth(Penalised):
    """Res-embedding on the graph from `smooth_graph`, with less dropout for `frequent` items."""

    tables = 2
    dim: Dim = DEFAULT_DIM
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    frequent: PositiveFloat | None = 30

    @classmethod
    def graph_settings(cls, in_ranker: bool) -> Mapping[str, Any]:
        # A retriever has to tell near neighbours apart, which a wide average blurs.
        return {"window": 20, "k": 48 if in_ranker else 12}

    def space(self) -> Space:
        own = {"graph.k": between(8, 96), "embedding.dropout": between(0, 0.4, log=False)}
        return super().space() | own

    def build(self, data: TrainingData) -> ItemEmbedding:
        from graphrec.graph.smoothing import smooth_graph
        from graphrec.nn.res_embedding import ResEmbedding

        settings = data.config.graph.model_dump() | {"seed": data.config.seed}
        graph = data.once("smooth", lambda: smooth_graph(data.log, **settings))
        options = self.options(data)
        options["dropout_scale"] = rarity(data.log, self.frequent)
        return ResEmbedding(graph, self.dim, "weighted", dropout=self.dropout, **options)


class Domains(Penalised):
    """The paper's prototype, E = P·C + R, with communities of the graph as its domains."""

    tables = 2
    dim: Dim = DEFAULT_DIM
    resolution: PositiveFloat = RESOLUTION

    def space(self) -> Space:
        return super().space() | {"embedding.resolution": between(0.5, 50)}

    def build(self, data: TrainingData) -> ItemEmbedding:
        from graphrec.nn.res_embedding import ResEmbedding

        def of_domains() -> InterestGraph:
            return graph_of_domains(find_domains(data.graph, self.resolution, data.config.seed))

        graph = data.once(f"domains {self.resolution}", of_domains)
        return ResEmbedding(graph, self.dim, "mean", **self.options(data))
