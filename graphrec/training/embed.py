"""Learning item or node vectors on their own, without training a model on top of them."""

import logging
from typing import Any

import numpy as np

from graphrec import registry
from graphrec.config import Config, ConfigSource
from graphrec.data.io.reading import as_log
from graphrec.data.io.vectors import Vectors
from graphrec.data.seen_events import SeenEvents
from graphrec.errors import GraphrecError
from graphrec.graph.network import as_network
from graphrec.jit import cores
from graphrec.models.recipes import Pretrained, TrainingData
from graphrec.models.resolve import configure
from graphrec.training.unused import refuse_unused, unused_in_embedding

logger = logging.getLogger("graphrec")

DEFAULT_METHOD = "node2vec"


def embed(
    source: Any, method: str | None = None, *, seed: int | None = None, config: ConfigSource = None
) -> Vectors:
    """Learn a vector for each item of a log, or for each node of a graph.

    Args:
        source: anything that `read` takes or returns, the result of `read_edges`, an
            `InterestGraph`, or a networkx, scipy or PyG graph.
        method: the name of a pretrained embedding, such as "item2vec". The default is "node2vec".
        seed: the random seed.
        config: a YAML file or a mapping of settings, which `method` and `seed` override. The
            method's own settings are `embedding.*`.

    Returns:
        The ids with their [ids, dim] vectors. Ids for which the method has no vector are left out,
            with a warning.

    Example:
        >>> vectors = graphrec.embed("events.csv", "item2vec", config={"embedding.dim": 32})
        >>> vectors["B00A"].shape
        (32,)
        >>> vectors.save("items.parquet")
    """
    settings = configure({"embedding": DEFAULT_METHOD}, config, embedding=method, seed=seed)
    recipe = method_of(settings)
    network, seen = as_network(source), None
    unused = unused_in_embedding(settings, network is not None, recipe.reads_graph())
    refuse_unused(settings, [unused])
    if network is not None:
        ids, values = network.nodes, recipe.node_vectors(network, settings.seed)
    else:
        log = as_log(source, settings.read)
        ids, values = log.items, recipe.item_vectors(TrainingData(log.collapsed(), settings))
        seen = SeenEvents.of(log)
    values = recipe.checked(values, len(ids))
    known = ~np.isnan(values).any(1)
    if not known.all():
        logger.warning(f"Left out for having met no other, and so no vector: {np.sum(~known):,}.")
    return Vectors(ids.subset(known)[0], values[known], seen)


def method_of(config: Config) -> Pretrained:
    """Return the configured `Pretrained` recipe, using every core unless `threads` is set."""
    name = config.embedding.name
    recipe = registry.embeddings[name]
    if not issubclass(recipe, Pretrained):
        raise GraphrecError(f"{name!r} is learned along with a model, by train; try item2vec")
    threads = {"threads": cores()} if "threads" in recipe.model_fields else {}
    return recipe.parse(threads | config.embedding.settings, "embedding.")
