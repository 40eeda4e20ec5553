"""Interest domains, as communities of the interest graph."""

import numpy as np
import scipy.sparse

from graphrec.data.ragged import Ragged
from graphrec.graph.csr import CsrMatrix
from graphrec.graph.interest_graph import InterestGraph

NO_DOMAIN = -1
RESOLUTION = 4.0


def find_domains(graph: InterestGraph, resolution: float = RESOLUTION, seed: int = 0) -> np.ndarray:
    """Cluster the items into interest domains by Louvain's method, ignoring edge direction.

    Args:
        graph: the interest graph.
        resolution: a higher value gives more and smaller domains.
        seed: fixes the order in which nodes are visited.

    Returns:
        [items] domain numbers, with 0 for the largest domain. An item that would be alone in its
        domain has `NO_DOMAIN`, which is −1.

    Example:
        >>> graph = InterestGraph.from_sequences([[0, 1, 2], [3, 4, 5]])
        >>> domains = find_domains(graph, resolution=1)
        >>> len(set(domains))
        2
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
    """Build the paper's item-to-domain matrix P as a graph, from [items] domain numbers.

    Each domain is an extra node after the items, and is the only neighbour of its items.
    """
    has_domain = domains != NO_DOMAIN
    lengths = np.append(has_domain, np.zeros(domains.max(initial=-1) + 1, bool))
    neighbours = Ragged.from_lengths((len(domains) + domains[has_domain]).astype(np.int32), lengths)
    return InterestGraph(CsrMatrix(neighbours, np.ones(has_domain.sum(), np.float32)), len(domains))
