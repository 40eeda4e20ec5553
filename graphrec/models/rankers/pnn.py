"""The product-based network (Qu et al., ICDM 2016), in the Res-embedding paper's form."""

from torch import Tensor

from graphrec.models.ranker import Head, Ranker, RankerRecipe, products
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.sparse import group_sums


class PNNRecipe(RankerRecipe):
    def build(self, embedding: ItemEmbedding) -> Ranker:
        return PNN(embedding, self)


class PNN(Ranker):
    """logit = head([Σh, q, (Σh + Σc) ⊙ q]), where c are the fields of the context."""

    def __init__(self, embedding: ItemEmbedding, recipe: PNNRecipe) -> None:
        super().__init__(embedding, recipe)
        self.head = Head(embedding, 3, recipe.hidden)

    def logits(
        self, history: Tensor, owners: Tensor, candidates: Tensor, context: Tensor
    ) -> Tensor:
        interest = group_sums(history, owners, len(candidates))[:, None]
        return self.head(context, interest, candidates, products(interest, context, candidates))
