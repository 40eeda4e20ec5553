"""A retriever with a loss of its own."""

from torch import Tensor
from torch.nn import functional as F

from graphrec.models.retrievers.dssm import DSSMRecipe
from graphrec.training.encoders import EncoderTrainer, SequenceBatch
from graphrec.training.loop import weighted_mean


class PairwiseTrainer(EncoderTrainer):
    """The BPR loss (Rendle et al., UAI 2009): -log sigmoid(the target's score - a negative's)."""

    def loss(self, batch: SequenceBatch) -> Tensor:
        users, targets, negatives = self.vectors(batch)
        margins = (users * targets).sum(1, keepdim=True) - users @ negatives.T
        losses = F.softplus(-margins / self.network.temperature).mean(1)
        return weighted_mean(losses, batch.weights)


class BPR(DSSMRecipe):
    """The towers of `dssm`, trained on pairs."""

    fitter = PairwiseTrainer
