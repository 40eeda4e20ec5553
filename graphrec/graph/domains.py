"""Interest domains, as communities of the interest graph."""

import numpy as np
import scipy.sparse

from graphrec.data.ragged import Ragged
from graphrec.graph.csr import CsrMatrix
from graphrec.graph.interest_graph import InterestGraph

NO_DOMAIN = -1
RESOLUTION = 4.0


def find_domains(graph: InterestGraph, resolution: float = RESOLUTION, seed: int = 0) -> np.ndarray:
    """Each item's domain by Louvain's method, the largest first. A higher resolution gives more.

    An item that would be alone in its domain has `NO_DOMAIN`.
    """
    from sknetwork.clustering import Louvain  # networkx's is twenty times slower

    if not graph.num_edges:
        return np.full(graph.num_items, NO_DOMAIN)
    matrix = graph.to_scipy()
    options = {"return_probs": False, "return_aggregate": False, "random_state": seed}
    louvain = Louvain(resolution, "newman", shuffle_nodes=True, **options)
    domains = louvain.fit_predict(scipy.sparse.csr_matrix(matrix + matrix.T))[: graph.num_items]
    return np.where(np.bincount(domains)[domains] > 1, domains, NO_DOMAIN)


def graph_of_domains(domains: np.ndarray) -> InterestGraph:
    """The paper's P: a node for each domain, which is the one neighbour of its items."""
    has_one = domains != NO_DOMAIN
    lengths = np.append(has_one, np.zeros(domains.max(initial=-1) + 1, bool))
    neighbours = Ragged.from_lengths((len(domains) + domains[has_one]).astype(np.int32), lengths)
    return InterestGraph(CsrMatrix(neighbours, np.ones(has_one.sum(), np.float32)), len(domains))
