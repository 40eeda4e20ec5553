"""The names of models and embeddings.

A name leads to a recipe: a `Settings` class whose fields are that component's settings and whose
`build` makes it. Nothing is imported until its name is used.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Generic, TypeVar

from graphrec.errors import unknown

if TYPE_CHECKING:
    from torch import nn

    from graphrec.models.embeddings import EmbeddingRecipe
    from graphrec.models.ranker import RankerRecipe

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Registry(Generic[Entry]):
    kind: str
    paths: dict[str, str]

    def __getitem__(self, name: str) -> type[Entry]:
        if name not in self.paths:
            raise unknown(self.kind, name, self.paths)
        return resolve_name(self.paths[name])


rankers: "Registry[RankerRecipe]" = Registry(
    "model",
    {
        "mlp": "graphrec.models.mlp:MLPRecipe",
        "pnn": "graphrec.models.pnn:PNNRecipe",
        "din": "graphrec.models.din:DINRecipe",
    },
)
embeddings: "Registry[EmbeddingRecipe]" = Registry(
    "embedding",
    {
        "plain": "graphrec.models.embeddings:Plain",
        "plain-l2": "graphrec.models.embeddings:PlainL2",
        "res-mean": "graphrec.models.embeddings:ResMean",
        "res-gcn": "graphrec.models.embeddings:ResGCN",
        "res-attention": "graphrec.models.embeddings:ResAttention",
    },
)
central_layers: "Registry[nn.Module]" = Registry(
    "central layer",
    {
        "mean": "graphrec.nn.central:MeanCentral",
        "gcn": "graphrec.nn.central:GCNCentral",
        "attention": "graphrec.nn.central:AttentionCentral",
    },
)
