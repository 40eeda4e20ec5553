"""Item embeddings from an interaction graph, for CTR and recall models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphrec.errors import GraphrecError
from graphrec.version import __version__ as __version__

if TYPE_CHECKING:
    from graphrec.api import train
    from graphrec.data.datasets.simulator import Simulator
    from graphrec.data.interactions import Interactions
    from graphrec.data.io.reading import read
    from graphrec.data.io.vectors import Vectors, read_vectors
    from graphrec.experiments.compare import compare
    from graphrec.experiments.study import study
    from graphrec.graph.domains import find_domains
    from graphrec.graph.interest_graph import InterestGraph
    from graphrec.graph.network import Network, read_edges
    from graphrec.graph.smoothing import smooth_graph
    from graphrec.incremental.update import update
    from graphrec.integration.attach import attach, freeze
    from graphrec.nn.optim import RowAdam
    from graphrec.nn.res_embedding import ResEmbedding
    from graphrec.serving.export.parts import export
    from graphrec.serving.http.server import serve
    from graphrec.serving.recommender import Recommender, load
    from graphrec.training.embed import embed

__all__ = [
    "GraphrecError",
    "Interactions",
    "InterestGraph",
    "Network",
    "Recommender",
    "ResEmbedding",
    "RowAdam",
    "Simulator",
    "Vectors",
    "attach",
    "compare",
    "embed",
    "export",
    "find_domains",
    "freeze",
    "load",
    "read",
    "read_edges",
    "read_vectors",
    "serve",
    "smooth_graph",
    "study",
    "train",
    "update",
]

# Imported on first use: torch and PyG take seconds, and many callers need neither.
_MODULES = {
    "Interactions": "data.interactions",
    "InterestGraph": "graph.interest_graph",
    "Network": "graph.network",
    "Recommender": "serving.recommender",
    "ResEmbedding": "nn.res_embedding",
    "RowAdam": "nn.optim",
    "Simulator": "data.datasets.simulator",
    "Vectors": "data.io.vectors",
    "attach": "integration.attach",
    "compare": "experiments.compare",
    "embed": "training.embed",
    "export": "serving.export.parts",
    "find_domains": "graph.domains",
    "freeze": "integration.attach",
    "load": "serving.recommender",
    "read": "data.io.reading",
    "read_edges": "graph.network",
    "read_vectors": "data.io.vectors",
    "serve": "serving.http.server",
    "smooth_graph": "graph.smoothing",
    "study": "experiments.study",
    "train": "api",
    "update": "incremental.update",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'graphrec' has no attribute {name!r}")
    return getattr(import_module(f"graphrec.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
