"""An item embedding that adds vectors for an item's attributes to that of its id."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from graphrec.data.ragged import Ragged
from graphrec.nn.embedding import ItemEmbedding, Lookups
from graphrec.nn.layers.features import Bags, FeatureEncoder
from graphrec.nn.layers.neighbourhood import Adjacency

if TYPE_CHECKING:
    from graphrec.data.features.fields import Tokens


class AttributedEmbedding(ItemEmbedding):
    """E = A·T + E_id, where A links each item to its attributes, whose vectors are T.

    Items past the end of `ids` have no events, and are embedded by their attributes alone. So that
    a model learns to score such items, training drops each id's vector with probability
    `id_dropout`.

    Args:
        ids: the embedding that gives E_id.
        tokens: A, as a sparse [items, tokens] matrix.
        sizes: the number of tokens in each attribute field.
    """

    def __init__(
        self, ids: ItemEmbedding, tokens: "Tokens", sizes: list[int], id_dropout: float
    ) -> None:
        super().__init__(tokens.shape[0], ids.embedding_dim, l2=ids.l2)
        self.ids, self.id_dropout = ids, id_dropout
        self.links = Adjacency(Ragged(tokens.indices, tokens.indptr), tokens.data)
        self.attributes = FeatureEncoder(sizes, ids.embedding_dim)
        self.common = self.new_table(1)  # so that even an item with no attributes has a direction

    @property
    def trained_items(self) -> int:
        return self.ids.num_embeddings

    def vectors(self, items: Tensor) -> Tensor:
        central = self.attributes.pooled(Bags(*self.links.edges(items)), len(items)) + self.common
        has_id = items < self.ids.num_embeddings
        if self.training and self.id_dropout:
            has_id &= torch.rand(len(items), device=items.device) >= self.id_dropout
        positions = has_id.nonzero()[:, 0]
        return central.index_add(0, positions, self.ids.vectors(items.index_select(0, positions)))

    def penalty_on(self, looked_up: Lookups) -> Tensor:
        with_ids = Lookups()
        for items in looked_up.parts:
            with_ids.add(items[items < self.ids.num_embeddings])
        return self.ids.penalty_on(with_ids)
