"""What a report needs to know of a run, beyond its scores."""

import time

import numpy as np
import torch
from torch import nn

from graphrec.data.splits import Split
from graphrec.evaluation.metrics import log_loss
from graphrec.nn.res_embedding import ResEmbedding
from graphrec.recall.arrays import Arrays
from graphrec.training.fitting import EvaluationResult, Fitter
from graphrec.training.rankers import RankerTrainer

_CURVE_ROWS = 5000


class LossCurves:
    """A hook that records a ranker's log loss on fixed samples of training and test rows.

    It does not affect training, and records nothing for other models.

    Attributes:
        points: [epoch, training loss, test loss] for each check.
        seconds: the time that the hook took, to be subtracted from the run's.
    """

    def __init__(self, fitter: Fitter, parts: Split) -> None:
        self.points: list[list[float]] = []
        self.seconds = 0.0
        if isinstance(fitter, RankerTrainer):
            rng = np.random.default_rng(0)
            both = (fitter.examples, parts.test.pairs.examples)
            training, test = (each[rng.permutation(len(each))[:_CURVE_ROWS]] for each in both)
            if fitter.negatives:
                training = training.with_negatives(parts.train, 1, rng)
            self.samples = training, test

    def __call__(self, trainer: object, check: EvaluationResult) -> None:
        if isinstance(trainer, RankerTrainer):
            started, predict = time.perf_counter(), trainer.network.predict
            losses = [log_loss(s.labels().ravel(), predict(s).ravel()) for s in self.samples]
            self.points.append([check.epoch, *losses])
            self.seconds += time.perf_counter() - started


@torch.no_grad()
def weight_diagnostics(fitter: Fitter) -> Arrays:
    """Return measurements of a ranker's weights, or nothing for another model.

    "norms" is the spectral norm of each linear layer of its head. "residual_share" is ‖R‖ /
    ‖g(Z)·C‖, if it has a `ResEmbedding`.
    """
    if not isinstance(fitter, RankerTrainer):
        return {}
    network = fitter.network
    layers = [m for m in getattr(network, "head", network).modules() if isinstance(m, nn.Linear)]
    found = {"norms": np.array([torch.linalg.matrix_norm(m.weight, 2).item() for m in layers])}
    for each in network.modules():
        if isinstance(each, ResEmbedding):
            ratio = each.residual.norm() / (each.table() - each.residual).norm()
            found["residual_share"] = np.array([ratio.item()])
    return found
