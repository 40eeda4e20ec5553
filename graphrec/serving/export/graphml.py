"""The interest graph as GraphML. It is streamed: networkx would hold every edge as objects."""

import re
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import pyarrow as pa

from graphrec.errors import GraphrecError
from graphrec.files import replacing
from graphrec.serving.recommender import Recommender

_HEAD = """<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="events" for="node" attr.name="events" attr.type="long"/>
<key id="title" for="node" attr.name="title" attr.type="string"/>
<key id="weight" for="edge" attr.name="weight" attr.type="double"/>
<graph edgedefault="directed">
"""
_EDGE = '<edge source={} target={}><data key="weight">{}</data></edge>\n'
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_graphml(model: Recommender, path: Path) -> None:
    """Write each item with its event count and title, and then the weighted, directed edges."""
    graph, ids, titles = model.graph, model.items.ids.to_pylist(), model.artifact.titles
    if stray := next(filter(_NOT_IN_XML.search, ids), None):
        raise GraphrecError(f"XML cannot hold the id {stray!r}; name a .parquet file")
    names, counts = list(map(quoteattr, ids)), model.artifact.log.item_counts.tolist()
    titles = [None] * len(ids) if titles is None else titles.to_pylist()
    with replacing(path) as partial, pa.output_stream(partial, buffer_size=1 << 20) as sink:
        sink.write(_HEAD.encode())
        for name, count, title in zip(names, counts, titles, strict=True):
            data = f'<data key="events">{count}</data>'
            if title:
                data += f'<data key="title">{escape(_NOT_IN_XML.sub(" ", title))}</data>'
            sink.write(f"<node id={name}>{data}</node>\n".encode())
        for item, name in enumerate(names):
            row = slice(*graph.neighbours.offsets[item : item + 2])
            others, weights = graph.neighbours.values[row], graph.weights[row]
            pairs = zip(others.tolist(), weights.tolist(), strict=True)
            edges = (_EDGE.format(name, names[other], weight) for other, weight in pairs)
            sink.write("".join(edges).encode())
        sink.write(b"</graph>\n</graphml>\n")
