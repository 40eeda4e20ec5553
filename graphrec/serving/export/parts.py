"""The `export` function, which picks the writer for each part of a model."""

import json
import logging
import re
from collections.abc import Callable
from os import PathLike, fspath
from pathlib import Path

import numpy as np

from graphrec.data.arguments import check_count
from graphrec.data.io.vectors import Vectors, check_writable
from graphrec.data.io.writing import check_output, write_tables
from graphrec.data.vocabulary import Vocabulary
from graphrec.errors import GraphrecError, needs_extra, unknown
from graphrec.models.resolve import model_recipe
from graphrec.serving.export import tables
from graphrec.serving.export.atomic_files import replacing_all
from graphrec.serving.export.graphml import write_graphml
from graphrec.serving.recommender import Recommender, load

logger = logging.getLogger("graphrec")

PARTS = ("items", "users", "neighbours", "index", "graph", "onnx", "redis")
DEFAULT_NEIGHBOURS, DEFAULT_PREFIX = 50, "graphrec"


def export(
    model: Recommender | str | PathLike[str],
    part: str,
    output: str | PathLike[str],
    *,
    k: int | None = None,
    prefix: str | None = None,
) -> list[str]:
    """Write one part of a model in a form that another system reads.

    Args:
        model: a `Recommender`, or the folder of a saved one.
        part: "items" or "users" for their vectors, "neighbours" for each item's most similar items,
            "index" for a faiss index, "graph" for the interest graph, "onnx" for the network, or
            "redis" for vectors and neighbours as Redis hashes.
        output: a file whose suffix picks the format, or for "redis" a URL.
        k: how many neighbours each item gets, by default 50. Only "neighbours" and "redis" take it.
        prefix: what the keys in Redis begin with, by default "graphrec". Only "redis" takes it.

    Returns:
        The paths of the files written, or the Redis URL without its password.

    Example:
        >>> graphrec.export("model", "items", "items.npy")
        ['items.npy', 'items.npy.ids.json']
    """
    if part not in PARTS:
        raise unknown("part to export", part, PARTS)
    if (part == "redis") != ("://" in fspath(output)):
        raise GraphrecError("redis takes a URL such as redis://localhost:6379, and the rest a file")
    if k is not None and part not in ("neighbours", "redis"):
        raise GraphrecError(f"-k counts neighbours, and the part {part!r} has none; leave it out")
    if prefix is not None and part != "redis":
        raise GraphrecError(f"--prefix begins the keys in Redis; leave it out for {part!r}")
    k = DEFAULT_NEIGHBOURS if k is None else check_count(k)
    model = model if isinstance(model, Recommender) else load(model, "cpu")
    if part == "redis":
        with needs_extra("export"):
            from graphrec.serving.export.redis_hashes import without_password, write_redis
        write_redis(model, fspath(output), DEFAULT_PREFIX if prefix is None else prefix, k)
        return [without_password(fspath(output))]
    check_output(path := Path(output).expanduser(), model.log.origin.files)
    written = [path]
    if part in ("items", "users"):
        written = _vectors(model, part, path)
    elif part == "neighbours":
        write_tables(tables.neighbours(model, k), path)
    elif part == "index":
        written = _index(model, path)
    elif part == "onnx":
        written = _onnx(model, path)
    elif re.search(r"\.graphml(\.(gz|bz2|lz4|zst))?$", path.name.lower()):
        write_graphml(model, path)
    else:
        write_tables(tables.edges(model), path)
    return list(map(str, written))


def _vectors(model: Recommender, part: str, path: Path) -> list[Path]:
    if not (is_matrix := path.suffix.lower() == ".npy"):
        check_writable(path, getattr(model, part), also=".npy")
    vectors: Vectors = (tables.item_vectors if part == "items" else tables.user_vectors)(model)
    if not is_matrix:
        vectors.save(path)
        return [path]

    def write(partial: Path) -> None:
        with partial.open("wb") as file:
            np.save(file, vectors.values)

    return _with_ids(path, vectors.ids, write)


def _index(model: Recommender, path: Path) -> list[Path]:
    import faiss

    ids = tables.item_vectors(model).ids
    packed = faiss.serialize_index(model.similarity.bulk_index.as_faiss())
    return _with_ids(path, ids, lambda partial: partial.write_bytes(packed.data))


def _onnx(model: Recommender, path: Path) -> list[Path]:
    with needs_extra("export"):
        from graphrec.serving.export.onnx_files import write_onnx

    if model_recipe(model.config).learns and model.retriever.core is not model.retriever:
        logger.info("Exporting the user tower of the pipeline's first learned retriever.")
    on_cpu = Recommender(model.artifact, "cpu").retriever.core
    return _with_ids(path, model.items, lambda partial: write_onnx(on_cpu, partial))


def _with_ids(path: Path, ids: Vocabulary, write: Callable[[Path], object]) -> list[Path]:
    """Atomically write a file that holds only indices, and their ids in NAME.ids.json beside it."""
    with replacing_all(path) as partial:
        write(partial)
        listing = json.dumps(ids.ids.to_pylist(), indent=0) + "\n"
        partial.with_name(f"{partial.name}.ids.json").write_text(listing)
        names = sorted(each.name for each in partial.parent.iterdir())
    return [path.with_name(name) for name in names]
