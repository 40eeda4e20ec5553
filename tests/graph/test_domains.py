import networkx
import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

import graphrec
from graphrec.graph.domains import NO_DOMAIN, find_domains, graph_of_domains
from graphrec.graph.spectral import spectral_positions


@pytest.mark.parametrize("shape", [{}, {"events": 4000, "items": 200, "domains": 10, "seed": 1}])
def test_simulated_domains_are_found(shape):
    simulator = graphrec.Simulator(**shape)
    log = simulator.log()
    truth = simulator.item_domains[[int(item[1:]) for item in log.items.ids.to_pylist()]]
    assert adjusted_rand_score(truth, find_domains(graphrec.InterestGraph.from_log(log))) > 0.9


def test_the_communities_are_as_modular_as_networkxs(log):
    graph = graphrec.InterestGraph.from_log(log, k=20)
    peer = networkx.from_scipy_sparse_array(graph.to_scipy() + graph.to_scipy().T)
    domains = find_domains(graph, resolution=1)
    ours = [set(np.flatnonzero(domains == each)) for each in set(domains)]
    theirs = networkx.community.louvain_communities(peer, seed=0)
    modularities = [networkx.community.modularity(peer, each) for each in (ours, theirs)]
    assert modularities[0] > modularities[1] - 0.01


def test_an_item_is_its_domains_vector_plus_its_residual():
    graph = graphrec.InterestGraph.from_sequences([[0, 1, 2], [4, 5], [3]])
    domains = find_domains(graph, resolution=1)
    assert domains.tolist() == [0, 0, 0, NO_DOMAIN, 1, 1]
    items = graphrec.ResEmbedding(graph_of_domains(domains), 4, "mean")
    P = torch.tensor(domains[:, None] == [0, 1]).float()
    torch.testing.assert_close(items.weight, P @ items.basis[6:] + items.residual)


def test_spectral_positions_are_those_of_an_exact_svd():
    import scipy.sparse

    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(60, 5)) @ rng.normal(size=(5, 40)) + 0.01 * rng.normal(size=(60, 40))
    U, S, _ = np.linalg.svd(matrix)
    exact, found = (
        U[:, :5] * S[:5] ** 2,
        spectral_positions(scipy.sparse.csr_array(matrix), 5, 2, 0),
    )
    np.testing.assert_allclose(found @ found.T, exact @ exact.T, atol=1e-4 * S[0] ** 4)
