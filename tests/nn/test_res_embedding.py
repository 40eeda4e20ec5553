import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GATConv, SAGEConv, SimpleConv, TransformerConv

from graphrec import GraphrecError, InterestGraph, ResEmbedding

CENTRALS = ["mean", "gcn", "attention"]
ITEMS, DIM = 30, 19  # one block of lanes, and three columns over


@pytest.fixture(scope="module")
def graph():
    """Pruned, so asymmetric; the last two items are isolated."""
    sequences = np.random.default_rng(0).integers(ITEMS - 2, size=(40, 6))
    return InterestGraph.from_sequences(sequences, ITEMS, window=2, k=4)


def embedding(graph, central, **options):
    items = ResEmbedding(graph, DIM, central, **options)
    for table in (items.basis, items.residual):
        torch.nn.init.normal_(table)
    return items


def paper(central, Z, C, R):
    """E = g(Z)·C + R, written densely."""
    linked = (Z > 0).float()
    if central == "mean":
        g = linked / linked.sum(1, keepdim=True).clamp(min=1)
    elif central == "gcn":
        D = Z.sum(1)
        g = (Z / (D[:, None] * D[None]).sqrt()).nan_to_num(posinf=0)
    else:
        g = (C @ C.T).masked_fill(Z == 0, -1e30).softmax(1) * linked
    return g @ C + R


@pytest.mark.parametrize("central", CENTRALS)
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("padding", [None, 3])
def test_values_and_gradients_match_the_paper(graph, central, sparse, padding, backend, device):
    items = embedding(graph, central, l2=0.3, sparse=sparse, padding_idx=padding)
    C, R = (table.detach().clone().requires_grad_() for table in (items.basis, items.residual))
    Z, is_item = torch.tensor(graph.to_scipy().toarray()), torch.arange(ITEMS) != (padding or -1)
    E = paper(central, Z * is_item * is_item[:, None], C, R) * is_item[:, None]
    indices = torch.tensor([[3, 7, 7, 29], [0, 3, 12, 28]])
    upstream = torch.randn(2, 4, DIM)
    looked_up = [row for row in (0, 3, 7, 12, 28, 29) if row != padding]
    ((E[indices] * upstream).sum() + 0.3 * R[looked_up].square().sum(1).mean()).backward()

    vectors = items.to(device)(indices.to(device)).cpu()
    ((vectors * upstream).sum() + items.penalty().cpu()).backward()

    assert_close(vectors, E[indices])
    assert_close(items.weight.cpu(), E)
    assert_close(items.table().cpu(), E)
    assert items.basis.grad.is_sparse == items.residual.grad.is_sparse == sparse
    assert_close(items.basis.grad.to_dense().cpu(), C.grad)
    assert_close(items.residual.grad.to_dense().cpu(), R.grad)


@pytest.mark.parametrize("central", CENTRALS)
def test_an_isolated_item_is_its_residual(graph, central):
    items = embedding(graph, central)
    assert_close(items(torch.tensor(29)), items.residual[29])


@pytest.mark.parametrize("central", CENTRALS)
def test_a_step_touches_only_its_items_and_their_neighbours(graph, central):
    items = embedding(graph, central, sparse=True)
    (items(torch.tensor([4, 9, 4])).sum() + items.penalty()).backward()
    touched = [set(t.grad.coalesce().indices()[0].tolist()) for t in (items.basis, items.residual)]
    assert touched[0] | {4, 9} == {4, 9, *graph.neighbours[4], *graph.neighbours[9]}
    assert touched[1] == {4, 9}


@pytest.mark.parametrize("central", CENTRALS)
def test_layers_take_a_plain_edge_index_too(graph, central):
    items, data = embedding(graph, central), graph.to_pyg()
    weights = torch.tensor(items.central.edge_weights(graph), dtype=torch.float32)
    central_vectors = items.central((items.basis, items.basis), data.edge_index, weights)
    assert_close(central_vectors + items.residual, items.weight)


@pytest.mark.parametrize(
    "layer",
    [
        lambda: SimpleConv("max"),
        lambda: SAGEConv(DIM, DIM),
        lambda: GATConv(DIM, DIM),
        lambda: TransformerConv(DIM, DIM),
    ],
)
def test_any_bipartite_layer_gives_what_it_gives_on_the_whole_graph(graph, layer):
    items = embedding(graph, layer())
    whole = items.central((items.basis, items.basis), graph.to_pyg().edge_index) + items.residual
    indices = torch.tensor([11, 2, 29, 11])
    assert_close(items(indices), whole[indices])


def test_attention_survives_large_vectors(graph, backend):
    items = embedding(graph, "attention")
    items.basis.data *= 100
    Z = torch.tensor(graph.to_scipy().toarray())
    assert_close(items.weight, paper("attention", Z, items.basis, items.residual))


def test_the_penalty_covers_the_lookups_since_its_last_call(graph):
    scale = torch.rand(ITEMS)
    items = embedding(graph, "mean", l2=2.0, l2_scale=scale)
    costs = 2 * scale * items.residual.square().sum(1)
    for indices in [[1, 2], [2, 5]] * 50:
        items(torch.tensor(indices))
    items.eval()(torch.tensor([9]))
    assert_close(items.penalty(), costs[[1, 2, 5]].mean())
    assert items.penalty() == 0
    assert items.train().weight.requires_grad
    assert_close(items.penalty(), costs.mean())


def test_nodes_beyond_the_items_serve_as_neighbours():
    graph = InterestGraph.from_scipy(np.array([[0, 0, 1], [0, 0, 1], [0, 0, 0]]), num_items=2)
    items = embedding(graph, "mean")
    assert_close(items.weight, items.basis[2] + items.residual)


def test_it_behaves_as_a_module(graph):
    items, indices = embedding(graph, "attention"), torch.tensor([[1, 2]], dtype=torch.int32)
    twin = ResEmbedding(graph, DIM)
    twin.load_state_dict(items.state_dict())
    assert_close(twin(indices), items(indices))
    assert_close(copy.deepcopy(items).double()(indices).float(), items(indices))
    assert items(torch.empty(2, 0, dtype=torch.long)).shape == (2, 0, DIM)


@pytest.mark.parametrize("index", [-1, ITEMS])
@pytest.mark.parametrize("sparse", [False, True])
def test_an_index_outside_the_table_is_refused(graph, index, sparse, backend):
    with pytest.raises((IndexError, RuntimeError)):
        embedding(graph, "gcn", sparse=sparse)(torch.tensor([0, index]))


def test_an_unknown_layer_lists_the_choices(graph):
    with pytest.raises(GraphrecError, match="attention, gcn, mean"):
        ResEmbedding(graph, central="sum")
