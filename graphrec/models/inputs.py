"""All that a network is built on: the configured embedding, and the features around it."""

from dataclasses import replace

import numpy as np

from graphrec.models.resolve import embedding_recipe
from graphrec.models.training_data import TrainingData
from graphrec.nn.attributed import AttributedEmbedding
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.layers.features import FeatureEncoder


def embedding_for(data: TrainingData) -> ItemEmbedding:
    """Items that have only features get no rows, so they change nothing that is trained."""
    log, config, about = data.log, data.config, data.log.fitted
    if about and about.new_items:
        items, _ = log.items.subset(np.arange(len(log.items)) < log.trained_items)
        data = replace(
            data,
            log=replace(
                log, rows=replace(log.rows, items=items), fitted=replace(about, new_items=0)
            ),
        )
    embedding = embedding_recipe(config).build(data)
    if about and about.item_tokens is not None:
        sizes, dropout = about.item_fields.sizes, config.training.id_dropout
        embedding = AttributedEmbedding(embedding, about.item_tokens, sizes, dropout)
    if log.context_features:
        embedding.context = FeatureEncoder(
            log.context_features.fields.sizes, embedding.embedding_dim
        )
    return embedding
