"""General graphs with named nodes, the input of methods such as node2vec."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.data.io.lookups import read_table
from graphrec.data.roles import EDGES
from graphrec.data.vocabulary import Vocabulary
from graphrec.errors import GraphrecError
from graphrec.graph.interest_graph import InterestGraph

if TYPE_CHECKING:
    import scipy.sparse

logger = logging.getLogger("graphrec")


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A weighted graph with named nodes, as `read_edges` returns it.

    Args:
        nodes: the nodes' names, in the order of the matrix.
        adjacency: [nodes, nodes], where `adjacency[i, j]` is the weight of the edge i → j. An
            undirected edge is stored in both directions.

    Example:
        >>> network = graphrec.read_edges("edges.csv")
        >>> out_degrees = network.adjacency.sum(1)  # weighted
    """

    nodes: Vocabulary
    adjacency: "scipy.sparse.csr_array"

    def __repr__(self) -> str:
        return f"{len(self.nodes):,} nodes and {self.adjacency.nnz:,} one-way edges"


def read_edges(source: Any, directed: bool = False, **options: Any) -> Network:
    """Read a graph from a list of edges.

    Without weights, a repeated edge counts once. With them, repeats add up, and an undirected edge
    that is listed both ways takes the greater weight.

    Args:
        source: a file or dataframe with the columns source, target and, optionally, weight.
        directed: whether an edge goes only from its source to its target.
        **options: how to parse the file, as for `read`.

    Returns:
        A `Network` whose nodes are sorted by name.

    Example:
        >>> read_edges(pa.table({"source": ["a", "b"], "target": ["b", "c"]}))
        3 nodes and 4 one-way edges
    """
    import scipy.sparse

    rows = read_table(source, EDGES, **options)
    edges = rows.drop_null()
    if not len(edges):
        raise GraphrecError("no edges: no row has both a source and a target")
    if len(edges) < len(rows):
        logger.warning(f"Rows left out for having no source or target: {len(rows) - len(edges):,}.")
    ends = pa.chunked_array(edges["source"].chunks + edges["target"].chunks)
    names = pc.unique(ends).sort()
    indices = pc.index_in(ends, names).to_numpy().reshape(2, -1)
    weighted = "weight" in edges.column_names
    weights = edges["weight"].to_numpy() if weighted else np.ones(len(edges), bool)
    adjacency = scipy.sparse.csr_array((weights, tuple(indices)), shape=(len(names),) * 2)
    graph = InterestGraph.from_scipy(adjacency if directed else symmetrised(adjacency))
    network = Network(Vocabulary(names), graph.to_scipy())
    kind = f"{'weighted' if weighted else 'unweighted'}, {'directed' if directed else 'undirected'}"
    logger.info(f"Read {len(edges):,} edges between {len(names):,} nodes: {kind}.")
    return network


def symmetrised(adjacency: "scipy.sparse.csr_array") -> "scipy.sparse.csr_array":
    """Make the matrix symmetric, taking the greater weight of i → j and j → i."""
    return adjacency.maximum(adjacency.T).tocsr()


def as_network(source: Any) -> Network | None:
    """Convert an `InterestGraph`, or a networkx, scipy or PyG graph, keeping edge directions.

    A `Network` is returned as it is, and anything else gives None.
    """
    if isinstance(source, Network):
        return source
    # Checking module names avoids importing all three libraries for `isinstance`.
    libraries = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    names = None
    if "networkx" in libraries:
        import networkx

        if not (names := [str(node) for node in source]):
            raise GraphrecError("the graph has no nodes")
        if len(set(names)) < len(names):
            raise GraphrecError("two nodes have names that are the same as text, such as 1 and '1'")
        source = InterestGraph.from_networkx(networkx.convert_node_labels_to_integers(source))
    elif "scipy" in libraries:
        source = InterestGraph.from_scipy(source)
    elif "torch_geometric" in libraries:
        # An interest graph's rows hold a node's incoming edges in PyG's terms.
        source = InterestGraph.from_scipy(InterestGraph.from_pyg(source).to_scipy().T)
    elif not isinstance(source, InterestGraph):
        return None
    return Network(Vocabulary(pa.array(names or np.arange(source.num_nodes))), source.to_scipy())
