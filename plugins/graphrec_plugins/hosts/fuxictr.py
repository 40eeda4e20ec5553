"""FuxiCTR: any model with a `FeatureEmbeddingDict`."""

from functools import partial
from typing import Any

import graphrec
from graphrec.errors import GraphrecError, unknown
from graphrec.integration.attached import AttachedEmbedding
from graphrec_plugins.hosts import require
from graphrec_plugins.hosts._regularising import with_penalty

require("fuxictr", "pip install fuxictr")

from fuxictr.pytorch.layers import FeatureEmbeddingDict  # noqa: E402


def attach(
    model: Any, feature: str, sequences: Any, embedding: str | None = None, **options: Any
) -> AttachedEmbedding:
    """Replace a feature's table and its `share_embedding` aliases; see `graphrec.attach`.

    Tables of width 1, as in `LogisticRegression`, stay as they are.
    """
    tables = [
        (name, f"{path}.embedding_layers.{name}", table)
        for path, layer in model.named_modules()
        if isinstance(layer, FeatureEmbeddingDict)
        for name, table in layer.embedding_layers.items()
        if getattr(table, "embedding_dim", 1) > 1
    ]
    paths = list({table: path for name, path, table in tables if name == feature}.values())
    if not paths:
        raise unknown("feature", feature, {name for name, _, _ in tables})
    if len(paths) > 1:
        raise GraphrecError(f"{feature} has several tables; pass one to graphrec.attach: {paths}")
    table = graphrec.attach(model, paths[0], sequences, embedding, **options)
    if hasattr(model, "optimizer"):
        table.spare_from_decay(model.optimizer)
    model.regularization_loss = partial(with_penalty, model, type(model).regularization_loss, model)
    return table


def freeze(model: Any) -> Any:
    """Call `graphrec.freeze`, and restore the model's own `regularization_loss`."""
    vars(model).pop("regularization_loss", None)
    return graphrec.freeze(model)
