import numpy as np
from pydantic import PositiveInt
from scipy.sparse.linalg import svds

from graphrec.models.recipes import Pretrained, TrainingData


class SVD(Pretrained):
    """The leading singular vectors of the interest graph."""

    dim: PositiveInt = 16

    def item_vectors(self, data: TrainingData) -> np.ndarray:
        counts = data.graph.to_scipy().log1p()
        left, singular_values, _ = svds(counts + counts.T, self.dim, random_state=data.config.seed)
        return left * np.sqrt(singular_values)
