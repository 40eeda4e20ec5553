"""The names of models, embeddings and layers: the built-in ones, and plugins' entry points.

A model's or embedding's name leads to a recipe: a `Settings` class whose fields are that
component's settings and whose `build` makes it. Nothing is imported until its name is used.
"""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any

from graphrec.errors import GraphrecError, unknown

logger = logging.getLogger("graphrec")

OURS = "graphrec"


@dataclass(frozen=True)
class Entry:
    """A registered name, and the import path ("module:Class") that it stands for."""

    name: str
    path: str
    origin: str = OURS  # the distribution that brought it
    clash: str | None = None  # why it is unusable, if another entry has the same name


@dataclass(frozen=True)
class Registry:
    """The components of one kind, by name. `registry[name]` imports and returns the class.

    Attributes:
        kind: what error messages call a component.
        group: the entry point group in which plugins register.
        base: the import path of the class that every component must subclass.
        built_in: the import paths of graphrec's own components, by name.
    """

    kind: str
    group: str
    base: str
    built_in: dict[str, str] = field(default_factory=dict)

    @cached_property
    def entries(self) -> list[Entry]:
        """All built-in and plugin entries, with `clash` set on those whose name is taken.

        graphrec's own entry keeps a shared name, or else the one whose distribution sorts first.
        """
        points = entry_points(group=self.group)
        plugged = [Entry(p.name, p.value, p.dist.name if p.dist else p.module) for p in points]
        plugged.sort(key=lambda entry: (entry.origin != OURS, entry.origin, entry.name))
        owners: dict[str, Entry] = {}
        found = []
        for entry in (*(Entry(*pair) for pair in self.built_in.items()), *plugged):
            owner = owners.setdefault(entry.name, entry)
            clash = None if owner is entry else f"its name is taken by {owner.origin}"
            found.append(replace(entry, clash=clash))
        return found

    @cached_property
    def _usable(self) -> dict[str, Entry]:
        for entry in self.entries:
            if entry.clash:
                logger.warning(self._message(entry, entry.clash))
        return {entry.name: entry for entry in self.entries if not entry.clash}

    def names(self) -> list[str]:
        return list(self._usable)

    def __getitem__(self, name: str) -> Any:
        if name not in self._usable:
            raise unknown(self.kind, name, self._usable)
        return self.load(self._usable[name])

    def load(self, entry: Entry) -> Any:
        """Import an entry's class. Raise if it clashes, fails to import or has the wrong base."""
        if entry.clash:
            raise GraphrecError(self._message(entry, entry.clash))
        try:
            loaded = EntryPoint(entry.name, entry.path, self.group).load()
        except (Exception, SystemExit) as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise GraphrecError(self._message(entry, cause)) from error
        if not (isinstance(loaded, type) and issubclass(loaded, resolve_name(self.base))):
            base = self.base.partition(":")[2]
            raise GraphrecError(self._message(entry, f"{entry.path} is not a subclass of {base}"))
        return loaded

    def _message(self, entry: Entry, cause: str) -> str:
        return f"the {self.kind} {entry.name!r} from {entry.origin} cannot be used: {cause}"


rankers = Registry(
    "ranker",
    "graphrec.rankers",
    "graphrec.models.ranker:RankerRecipe",
    {
        "mlp": "graphrec.models.rankers.mlp:MLPRecipe",
        "pnn": "graphrec.models.rankers.pnn:PNNRecipe",
        "din": "graphrec.models.rankers.din:DINRecipe",
        "dien": "graphrec.models.rankers.dien:DIENRecipe",
        "deepfm": "graphrec.models.rankers.deepfm:DeepFMRecipe",
        "wide-deep": "graphrec.models.rankers.wide_deep:WideDeepRecipe",
    },
)
embeddings = Registry(
    "embedding",
    "graphrec.embeddings",
    "graphrec.models.recipes:EmbeddingRecipe",
    {
        "plain": "graphrec.models.embeddings.plain:Plain",
        "plain-l2": "graphrec.models.embeddings.plain:PlainL2",
        "res": "graphrec.models.embeddings.res:Smooth",
        "res-domains": "graphrec.models.embeddings.res:Domains",
        "res-mean": "graphrec.models.embeddings.res:ResMean",
        "res-gcn": "graphrec.models.embeddings.res:ResGCN",
        "res-attention": "graphrec.models.embeddings.res:ResAttention",
    },
)
central_layers = Registry(
    "central layer",
    "graphrec.central_layers",
    "torch.nn:Module",
    {
        "mean": "graphrec.nn.central:MeanCentral",
        "gcn": "graphrec.nn.central:GCNCentral",
        "attention": "graphrec.nn.central:AttentionCentral",
        "weighted": "graphrec.nn.central:CentralLayer",
    },
)
retrievers = Registry(
    "retriever",
    "graphrec.retrievers",
    "graphrec.models.recipes:RetrieverRecipe",
    {
        "popular": "graphrec.models.retrievers.popular:PopularRecipe",
        "graph": "graphrec.models.retrievers.graph:GraphRecipe",
        "graph-next": "graphrec.models.retrievers.graph:NextRecipe",
        "graph-wide": "graphrec.models.retrievers.graph:WideRecipe",
        "swing": "graphrec.models.retrievers.swing:SwingRecipe",
        "ppr": "graphrec.models.retrievers.ppr:PPRRecipe",
        "vectors": "graphrec.models.retrievers.vectors:VectorsRecipe",
        "dssm": "graphrec.models.retrievers.dssm:DSSMRecipe",
        "youtube-dnn": "graphrec.models.retrievers.youtube_dnn:YouTubeDNNRecipe",
        "sasrec": "graphrec.models.retrievers.sasrec:SASRecRecipe",
        "pipeline": "graphrec.models.retrievers.pipeline:PipelineRecipe",
    },
)
ALL: tuple[Registry, ...] = (embeddings, central_layers, rankers, retrievers)


def model_recipe(name: str) -> Any:
    """Return the recipe class of the retriever or ranker with this name."""
    for group in (retrievers, rankers):
        if name in group.names():
            return group[name]
    raise unknown("model", name, rankers.names() + retrievers.names())


def embedding_recipe(name: str) -> Any:
    """Return the recipe class for a registered name, "res-<central layer>" or a file of vectors."""
    if name not in embeddings.names():
        layer = name.removeprefix("res-")
        if layer != name and layer in central_layers.names():
            central_layers[layer]  # a layer that is broken fails now, before any training
            return resolve_name("graphrec.models.embeddings.res:Res").with_central(layer)
        if "." in name or "/" in name:
            return resolve_name("graphrec.models.embeddings.from_file:FromFile").at(name)
    return embeddings[name]
