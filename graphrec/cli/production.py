"""The commands that update, export and serve a saved model."""

import os
import re
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import graphrec
from graphrec.cli import options
from graphrec.cli.output import print_json, printable
from graphrec.errors import GraphrecError

if TYPE_CHECKING:
    import numpy as np

    from graphrec.data.io.id_lists import AreIds
    from graphrec.persistence.artifact import Artifact

_IDS = "A comma list, or a file with one id on each line."
_FILE_NAME = r'(?i)[^:,"]*/[^,]*|.*\.(txt|csv|tsv|dat|json|ids|li?st)'
Removed = Annotated[list[str] | None, Option(help=_IDS)]
Restored = Annotated[list[str] | None, Option(help=f"Take their events again. {_IDS}")]


@options.reading(options.EVENTS)
def update(
    context: Context,
    folder: options.ModelFolder,
    log: Annotated[
        str | None, Argument(metavar="[NEW_LOG]", help="Read as the model's log was.")
    ] = None,
    items: options.Items = None,
    users: options.Users = None,
    remove_users: Removed = None,
    remove_items: Removed = None,
    restore_users: Restored = None,
    restore_items: Restored = None,
    fine_tune: Annotated[bool, Option(help="Learn from the new events.")] = True,
    device: options.Device = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Add new events to a saved model, or take users and items out of it."""
    flags = context.params
    given = {n: flags[n] for n in flags if n.startswith(("remove_", "restore_")) and flags[n]}
    settings = options.settings_from(flags)
    if not (log or items or users or settings or given):
        raise GraphrecError("give a log of new events, or --remove-users or --remove-items")
    lists = _id_lists(folder, given, settings.get("read.encoding", "utf-8")) if given else {}
    if log is None and any(_is_file(each) for sources in given.values() for each in sources):
        settings.pop("read.encoding", None)  # it was meant for the files of ids
    changes = graphrec.update(
        folder, log, items=items, users=users, fine_tune=fine_tune, config=settings, **lists
    )
    if as_json:
        return print_json({"output": str(folder), **asdict(changes)})
    return print(changes)


def export(
    folder: options.ModelFolder,
    part: Annotated[str, Argument(help="items, users, neighbours, index, graph, onnx or redis.")],
    output: Annotated[
        str,
        Option(
            "--output",
            "-o",
            help="items and users: .parquet, .npy or .txt. neighbours: .parquet, .csv or .tsv. "
            "graph: those or .graphml. redis: a URL.",
        ),
    ],
    k: Annotated[
        int | None, Option("-k", min=1, help="How many neighbours an item gets. By default 50.")
    ] = None,
    prefix: Annotated[
        str | None, Option(help="What the keys in Redis begin with. By default graphrec.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Write a model's vectors, neighbours, index, graph or network for another system."""
    written = graphrec.export(folder, part, output, k=k, prefix=prefix)
    if as_json:
        return print_json({"output": written[0], "files": written})
    return print(printable(f"Wrote {' and '.join(written)}"))


def serve(
    folder: options.ModelFolder,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    token: Annotated[
        str | None, Option(envvar="GRAPHREC_TOKEN", help="What callers send as a bearer token.")
    ] = None,
    device: options.Device = "cpu",
) -> None:
    """Answer recommend, similar and score over HTTP, and follow the model as it is replaced."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # a batch is too small for more threads
    if token is None:
        token = os.environ.get("GRAPHREC_TOKEN")  # typer would treat an empty value as unset
    graphrec.serve(folder, host, port, token=token, device="cpu" if device is None else device)


def _id_lists(folder: Path, given: dict[str, list[str]], encoding: str) -> dict[str, list[str]]:
    """Resolve each --remove-* and --restore-* option to the list of ids that it names."""
    from graphrec.persistence import store
    from graphrec.persistence.artifact import Artifact

    model, lists = store.open_current(folder, partial(Artifact.read, mapped=True)), {}
    for name, sources in given.items():
        are_ids = partial(_are_ids, model, name.partition("_")[2])
        flag = f"--{name.replace('_', '-')}"
        lists[name] = [id for each in sources for id in _ids(each, are_ids, flag, encoding)]
    return lists


def _are_ids(model: "Artifact", kind: str, texts: list[str]) -> "np.ndarray":
    """Mark each text that is, or was before its removal, an id of `kind` "users" or "items"."""
    from graphrec.data.sessions import Sessions
    from graphrec.data.vocabulary import UNKNOWN, as_texts

    vocabulary = getattr(model.log, kind)
    if kind == "users" and model.config.read.session_gap:
        vocabulary = Sessions(vocabulary.ids)
    return (vocabulary.find(texts) != UNKNOWN) | model.tombstones.is_removed(kind, as_texts(texts))


def _ids(source: str, are_ids: "AreIds", flag: str, encoding: str) -> list[str]:
    """Return the ids in one option value, which is a file or a comma list.

    A value that is both a file and an id is refused, as is a file name that does not exist.
    """
    from graphrec.data.io.id_lists import read_item_list, split_ids

    is_id = are_ids([source])[0]
    if _is_file(source):
        if is_id:
            raise GraphrecError(
                f"{flag}: {source!r} is both a file and an id; write "
                f"'{Path(source).absolute()}' for the file, or '\"{source}\"' for the id"
            )
        return read_item_list(Path(source), are_ids, encoding)
    if not is_id and re.fullmatch(_FILE_NAME, source):
        raise GraphrecError(f"{source}: no such file; if it is an id, put a comma after it")
    return split_ids(source, are_ids, flag)


def _is_file(source: str) -> bool:
    return os.path.isfile(os.path.expanduser(source))  # noqa: PTH111, PTH113 (Path raises on a long list)
