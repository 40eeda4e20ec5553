"""Which part of a model goes where."""

import json
import logging
from collections.abc import Callable
from os import PathLike, fspath
from pathlib import Path

import numpy as np

from graphrec.data.vectors import Vectors, check_writable
from graphrec.data.vocabulary import Vocabulary
from graphrec.data.writing import write_tables
from graphrec.errors import GraphrecError, needs_extra, unknown
from graphrec.exporting import tables
from graphrec.exporting.graphml import write_graphml
from graphrec.exporting.together import replacing_together
from graphrec.files import check_target
from graphrec.serving import store
from graphrec.serving.recommender import Recommender, load
from graphrec.serving.requests import check_count

logger = logging.getLogger("graphrec")

PARTS = ("items", "users", "neighbours", "index", "graph", "onnx", "redis")


def export(
    model: Recommender | str | PathLike[str],
    part: str,
    output: str | PathLike[str],
    *,
    k: int = 50,
    prefix: str = "graphrec",
) -> list[str]:
    """Write one of `PARTS` of a model, or of the one in a folder. Returns what was written.

    The name of `output` says the format, and for "redis" it is a URL. `k` is the length of each
    item's list of neighbours, and `prefix` begins the keys in Redis.
    """
    if part not in PARTS:
        raise unknown("part to export", part, PARTS)
    if (part == "redis") != ("://" in fspath(output)):
        raise GraphrecError("redis takes a URL such as redis://localhost:6379, and the rest a file")
    if part != "redis":
        _check_outside_a_model(path := Path(output).expanduser())
    model, k = model if isinstance(model, Recommender) else load(model, "cpu"), check_count(k)
    if part == "redis":
        with needs_extra("export"):
            from graphrec.exporting.to_redis import without_password, write_redis
        write_redis(model, fspath(output), prefix, k)
        return [without_password(fspath(output))]
    written = [path]
    if part in ("items", "users"):
        written = _vectors(model, part, path)
    elif part == "neighbours":
        write_tables(tables.neighbours(model, k), path)
    elif part == "index":
        written = _index(model, path)
    elif part == "onnx":
        written = _onnx(model, path)
    elif ".graphml" in path.name.lower():
        write_graphml(model, path)
    else:
        write_tables(tables.edges(model), path)
    return list(map(str, written))


def _check_outside_a_model(path: Path) -> None:
    check_target(path)
    if store.owns(path):
        raise GraphrecError(f"{path} is part of a saved model; write to another file")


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
        from graphrec.exporting.networks import write_onnx

    if model.config.takes_embedding and model.retriever.core is not model.retriever:
        logger.info("Exporting the user tower of the pipeline's first learned retriever.")
    on_cpu = Recommender(model.trained, "cpu").retriever.core
    return _with_ids(path, model.items, lambda partial: write_onnx(on_cpu, partial))


def _with_ids(path: Path, ids: Vocabulary, write: Callable[[Path], object]) -> list[Path]:
    """A file that knows only indices, and beside it the list of their ids."""
    with replacing_together(path) as partial:
        write(partial)
        listing = json.dumps(ids.ids.to_pylist(), indent=0) + "\n"
        partial.with_name(f"{partial.name}.ids.json").write_text(listing)
        names = sorted(each.name for each in partial.parent.iterdir())
    return [path.with_name(name) for name in names]
