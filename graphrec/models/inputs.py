"""Builds a network's input layer: the configured item embedding, and its feature encoders."""

from dataclasses import replace

import numpy as np

from graphrec.models.resolve import embedding_recipe
from graphrec.models.training_data import TrainingData
from graphrec.nn.attributed import AttributedEmbedding
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.layers.features import FeatureEncoder


def embedding_for(data: TrainingData) -> ItemEmbedding:
    """Build the configured embedding, adding item attributes and a context encoder if any.

    Items that have features but no events get no id rows, so they change nothing that is trained.
    """
    log, config, features = data.log, data.config, data.log.fitted
    if features and features.new_items:
        items, _ = log.items.subset(np.arange(len(log.items)) < log.trained_items)
        rows, fitted = replace(log.rows, items=items), replace(features, new_items=0)
        data = replace(data, log=replace(log, rows=rows, fitted=fitted))
    embedding = embedding_recipe(config).build(data)
    if features and features.item_tokens is not None:
        sizes, dropout = features.item_fields.sizes, config.training.id_dropout
        embedding = AttributedEmbedding(embedding, features.item_tokens, sizes, dropout)
    if log.context_features:
        sizes = log.context_features.fields.sizes
        embedding.context = FeatureEncoder(sizes, embedding.embedding_dim)
    return embedding
