"""The command that writes vectors."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import graphrec
from graphrec.cli import options
from graphrec.cli.data import read_and_report
from graphrec.cli.output import print_json
from graphrec.errors import GraphrecError


@options.reading(options.LOG)
def embed(
    context: Context,
    output: Annotated[Path, Option("--output", "-o", help="A .txt (word2vec) or .parquet file.")],
    log: Annotated[str | None, Argument(help="A log, as train takes it.")] = None,
    edges: Annotated[str | None, Option(help="A file of source, target and maybe weight.")] = None,
    directed: Annotated[bool, Option("--directed", help="Edges go one way only.")] = False,
    method: Annotated[str | None, Option(help="node2vec (default), item2vec or siamese.")] = None,
    seed: options.Seed = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Write a vector for each item of a log, or each node of an edge list."""
    from graphrec.data.io.vectors import check_writable
    from graphrec.training.embed import DEFAULT_METHOD, method_of

    if (log is None) == (edges is None) or (directed and edges is None):
        raise GraphrecError("give either a log, or --edges and perhaps --directed")
    settings = options.config_from(context.params, {"embedding": DEFAULT_METHOD}, embedding=method)
    options.protect_inputs(output, log, edges, config, *method_of(settings).files())
    source: graphrec.Interactions | graphrec.Network
    if log is not None:
        source = read_and_report(log, settings)
        check_writable(output, source.items)
    else:
        source = graphrec.read_edges(edges, directed, **settings.read.model_dump())
        check_writable(output, source.nodes)
    vectors = graphrec.embed(source, config=settings)
    vectors.save(output)
    if as_json:
        print_json({"output": str(output), "vectors": len(vectors), "dim": vectors.values.shape[1]})
    else:
        print(f"Wrote {vectors} to {output}")
