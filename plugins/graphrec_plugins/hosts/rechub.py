"""torch-rechub: any model with an `EmbeddingLayer`, such as DIN, DSSM and YoutubeDNN."""

from functools import partial
from typing import Any

from torch import nn

import graphrec
from graphrec.errors import unknown
from graphrec.integration.attached import AttachedEmbedding
from graphrec_plugins.hosts import require
from graphrec_plugins.hosts._regularising import with_penalty

require("torch_rechub", "pip install torch-rechub")

from torch_rechub.basic.layers import EmbeddingLayer  # noqa: E402


def attach(
    trainer: Any, feature: str, sequences: Any, embedding: str | None = None, **options: Any
) -> AttachedEmbedding:
    """Replace a feature's table in a trainer's model. The options are `graphrec.attach`'s.

    To load saved weights, a bare model will do in place of the trainer.
    """
    model = trainer if isinstance(trainer, nn.Module) else trainer.model
    layers = {path: m for path, m in model.named_modules() if isinstance(m, EmbeddingLayer)}
    tables = {
        each.name: f"{path}.embed_dict.{each.shared_with or each.name}"
        for path, layer in layers.items()
        for each in layer.features
        if hasattr(each, "shared_with")
    }
    if feature not in tables:
        raise unknown("feature", feature, tables)
    # A history may declare the padding although the table's own feature does not.
    paddings = {
        each.padding_idx
        for layer in layers.values()
        for each in layer.features
        if tables.get(each.name) == tables[feature]
    } - {None}
    defaults = {"padding_idx": paddings.pop()} if len(paddings) == 1 else {}
    defaults["retrieves"] = hasattr(model, "user_tower")
    table = graphrec.attach(model, tables[feature], sequences, embedding, **defaults | options)
    if hasattr(trainer, "optimizer"):
        table.spare_from_decay(trainer.optimizer)
    if hasattr(trainer, "reg_loss_fn"):
        trainer.reg_loss_fn = partial(with_penalty, model, trainer.reg_loss_fn)
    return table
