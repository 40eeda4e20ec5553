"""DeepFM (Guo et al., IJCAI 2017, arXiv 1703.04247)."""

from torch import Tensor

from graphrec.models.batch import Batch
from graphrec.models.ranker import Head, Ranker, RankerRecipe
from graphrec.models.wide import Wide
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.sparse import group_means


class DeepFMRecipe(RankerRecipe):
    def build(self, embedding: ItemEmbedding) -> Ranker:
        return DeepFM(embedding, self)


class DeepFM(Ranker):
    """logit = linear + Σ vᵢ·vⱼ over all pairs of fields + head(the fields).

    The fields are the history's mean, the candidate, and each feature of the context.
    """

    def __init__(self, embedding: ItemEmbedding, recipe: DeepFMRecipe) -> None:
        super().__init__(embedding, recipe)
        self.linear, self.head = Wide(embedding), Head(embedding, 2, recipe.hidden)

    def forward(self, batch: Batch) -> Tensor:
        return super().forward(batch) + self.linear(batch)

    def logits(
        self, history: Tensor, owners: Tensor, candidates: Tensor, context: Tensor
    ) -> Tensor:
        interest = shared = group_means(history, owners, len(candidates))[:, None]
        logits = self.head(context, interest, candidates)
        if context.shape[1]:
            shared = interest + context.sum(1, keepdim=True)
            squares = interest.square() + context.square().sum(1, keepdim=True)
            logits = logits + (shared.square() - squares).sum(2) / 2
        return logits + (shared * candidates).sum(2)
