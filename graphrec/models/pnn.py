"""The product-based network (Qu et al., ICDM 2016), in the Res-embedding paper's form."""

from torch import Tensor

from graphrec.models.ranker import Head, Ranker, RankerRecipe
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.sparse import group_sums


class PNNRecipe(RankerRecipe):
    def build(self, embedding: ItemEmbedding) -> Ranker:
        return PNN(embedding, self)


class PNN(Ranker):
    """logit = head([Σh, q, Σh ⊙ q])."""

    def __init__(self, embedding: ItemEmbedding, recipe: PNNRecipe) -> None:
        super().__init__(embedding, recipe)
        self.head = Head(3 * embedding.embedding_dim, recipe.hidden)

    def logits(self, history: Tensor, owners: Tensor, candidates: Tensor) -> Tensor:
        interest = group_sums(history, owners, len(candidates))[:, None]
        return self.head(interest, candidates, interest * candidates)
