from torch import Tensor

from graphrec.models.ranker import Ranker, RankerRecipe
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.sparse import group_sums


class DotRecipe(RankerRecipe):
    def build(self, embedding: ItemEmbedding) -> Ranker:
        return Dot(embedding, self)


class Dot(Ranker):
    """logit = (Σh + the context) · q."""

    def logits(
        self, history: Tensor, owners: Tensor, candidates: Tensor, context: Tensor
    ) -> Tensor:
        interest = group_sums(history, owners, len(candidates)) + context.sum(1)
        return (interest[:, None] * candidates).sum(2)
