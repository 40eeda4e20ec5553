"""Commands that keep a saved model current, and put it to work elsewhere."""

import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import graphrec
from graphrec.cli import options
from graphrec.cli.output import print_json, printable
from graphrec.errors import GraphrecError

_IDS = "A comma list, or a file with one id on each line."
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
    lists = {name: _ids(flags[name]) for name in flags if name.startswith(("remove_", "restore_"))}
    settings = options.settings_from(flags)
    if not (log or items or users or settings or any(flags[name] for name in lists)):
        raise GraphrecError("give a log of new events, or --remove-users or --remove-items")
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
    k: Annotated[int, Option("-k", min=1, help="How many neighbours an item gets.")] = 50,
    prefix: Annotated[str, Option(help="What the keys in Redis begin with.")] = "graphrec",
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
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # a batch is too small to share out
    graphrec.serve(folder, host, port, token=token, device=device or "cpu")


def _ids(sources: list[str] | None) -> list[str]:
    from graphrec.data.item_lists import read_item_list

    ids = []
    for source in sources or ():
        if os.path.isfile(os.path.expanduser(source)):  # noqa: PTH111, PTH113 (Path raises on a long list)
            ids += read_item_list(Path(source))
        elif re.fullmatch(r"(?i)[^:,]*/[^,]*|.*\.(txt|csv|tsv|dat|json|ids|li?st)", source):
            raise GraphrecError(f"{source}: no such file; if it is an id, put a comma after it")
        else:
            ids += options.comma_list(source)
    return ids
