"""The tensors that a ranker is given in one step."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphrec.data.sampling.examples import Examples
from graphrec.nn.layers.features import Bags


@dataclass(frozen=True, eq=False)
class Batch:
    """B histories concatenated without padding, each with C candidates to score against it."""

    history: Tensor  # [events] items
    owners: Tensor  # [events] the history that each belongs to, ascending
    candidates: Tensor  # [B, C] items, which may be UNKNOWN
    context: Bags  # the features of each history's user and context

    @classmethod
    def of(cls, examples: Examples, max_history: int, device: torch.device) -> "Batch":
        histories = examples.histories(max_history)
        arrays = (histories.values, histories.owners(), examples.candidates)
        tensors = (torch.from_numpy(array.astype(np.int64)).to(device) for array in arrays)
        history, owners, candidates = tensors
        return cls(history, owners, candidates, Bags.of(examples.context, device))
