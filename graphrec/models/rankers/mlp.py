"""The paper's base model: a summed history and the candidate, through a network."""

from torch import Tensor

from graphrec.models.ranker import Head, Ranker, RankerRecipe
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.sparse import group_sums


class MLPRecipe(RankerRecipe):
    def build(self, embedding: ItemEmbedding) -> Ranker:
        return MLP(embedding, self)


class MLP(Ranker):
    """logit = head([Σh, q])."""

    def __init__(self, embedding: ItemEmbedding, recipe: MLPRecipe) -> None:
        super().__init__(embedding, recipe)
        self.head = Head(embedding, 2, recipe.hidden)

    def logits(
        self, history: Tensor, owners: Tensor, candidates: Tensor, context: Tensor
    ) -> Tensor:
        interest = group_sums(history, owners, len(candidates))[:, None]
        return self.head(context, interest, candidates)
