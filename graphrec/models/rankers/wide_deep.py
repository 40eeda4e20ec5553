"""Wide & Deep (Cheng et al., DLRS 2016, arXiv 1606.07792)."""

from pydantic import Field
from torch import Tensor

from graphrec.models.batch import Batch
from graphrec.models.ranker import Head, Ranker, RankerRecipe
from graphrec.models.wide import Wide
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.sparse import group_means


class WideDeepRecipe(RankerRecipe):
    buckets: int = Field(1 << 20, ge=1, le=1 << 30)

    def build(self, embedding: ItemEmbedding) -> Ranker:
        return WideDeep(embedding, self)


class WideDeep(Ranker):
    """logit = head([the mean of h, q]) + a linear model on ids and their cross products with q."""

    def __init__(self, embedding: ItemEmbedding, recipe: WideDeepRecipe) -> None:
        super().__init__(embedding, recipe)
        self.wide, self.head = Wide(embedding, recipe.buckets), Head(embedding, 2, recipe.hidden)

    def forward(self, batch: Batch) -> Tensor:
        return super().forward(batch) + self.wide(batch)

    def logits(
        self, history: Tensor, owners: Tensor, candidates: Tensor, context: Tensor
    ) -> Tensor:
        interest = group_means(history, owners, len(candidates))[:, None]
        return self.head(context, interest, candidates)
