import networkx as nx
import numpy as np
import pytest
from torch_geometric.utils import from_networkx

import graphrec
from graphrec import GraphrecError
from graphrec.graph.network import as_network


def edges_of(network):
    names, entries = network.nodes.ids.to_pylist(), network.adjacency.todok().items()
    return {(names[source], names[target]): weight for (source, target), weight in entries}


@pytest.fixture
def read(tmp_path):
    def from_text(text, **options):
        (tmp_path / "edges.txt").write_bytes(text.encode())
        return edges_of(graphrec.read_edges(tmp_path / "edges.txt", **options))

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2 3\n",
        "1\t2\r\n2\t3\r\n\r\n",
        "1,2\n2,3\n1,2",
        "\ufeffSource;Target\n1;2\n2;3\n",
        "dst,kind,src\n2,x,1\n3,y,2\n",
        "# A directed graph\n# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n",
        "1 2 {}\n2 3 {}\n",
    ],
)
def test_edge_lists_as_people_have_them(read, text):
    assert read(text, directed=True) == {("1", "2"): 1, ("2", "3"): 1}


def test_weights_add_up_and_an_edge_listed_both_ways_counts_once(read):
    text = "a b 1\na b 2\nb a 2.5\nc c 4\n"
    assert read(text, directed=True) == {("a", "b"): 3, ("b", "a"): 2.5, ("c", "c"): 4}
    assert read(text) == {("a", "b"): 3, ("b", "a"): 3, ("c", "c"): 4}


@pytest.mark.parametrize("text", ["1 2 1\n2 3 -1\n", "1 2 1\n2 3 inf\n", "1 2\n3\n4 5\n", "1\n2\n"])
def test_a_broken_list_is_refused_by_name(read, text):
    with pytest.raises(GraphrecError, match=r"edges\.txt"):
        read(text)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("weight,u,v\n0.5,a,b\n3,b,c\n", {}),
        ("source,target,count\na,b,0.5\nb,c,3\n", {}),
        ("a,b,5e-01\nb,c,3\n", {}),
        ("a b 0.5 1700\nb c 3 1800\n", {"weight": 2}),
    ],
)
def test_the_weights_are_found(read, text, columns):
    assert read(text, directed=True, columns=columns) == {("a", "b"): 0.5, ("b", "c"): 3}


def test_the_weights_can_be_ignored(read):
    assert read("1 2 7\n", directed=True, columns={"weight": ""}) == {("1", "2"): 1}


@pytest.mark.parametrize("text", ["a b 2 1700\nb c 3 1800\n", ",u,v\n0,10,20\n1,20,30\n"])
def test_columns_are_not_guessed_when_one_is_left_over(read, text):
    with pytest.raises(GraphrecError, match="no source column"):
        read(text)


def test_other_libraries_graphs_keep_direction_and_weight():
    graph = nx.DiGraph([(0, 1, {"weight": 2.0}), (1, 2, {"weight": 5.0})])
    data = from_networkx(graph)
    data.edge_weight = data.weight
    for form in (graph, nx.to_scipy_sparse_array(graph), data):
        assert edges_of(as_network(form)) == {("0", "1"): 2, ("1", "2"): 5}
    assert edges_of(as_network(nx.Graph([("b", 7)]))) == {("b", "7"): 1, ("7", "b"): 1}
    assert as_network(np.eye(2)) is None
