"""The commands that query a saved model: score, recommend and similar."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import graphrec
from graphrec.cli import options
from graphrec.cli.clusters import task_runner_at
from graphrec.cli.output import deliver, deliver_results, meaning_of_scores, remark
from graphrec.errors import GraphrecError

if TYPE_CHECKING:
    import pyarrow as pa

    from graphrec.data.io.id_lists import AreIds
    from graphrec.serving.recommender import Recommender

# The settings that say how a table is read.
_LAYOUT = ("format", "sep", "header", "quoted", "encoding", "columns.item")
_PAIRS = [f"read.{key}" for key in (*_LAYOUT, "columns.user", "columns.history")]
_TITLES = [f"items.{key}" for key in (*_LAYOUT, "columns.title")]

IdFiles = Annotated[list[Path] | None, Option(help="The same, with one on each line.")]


@options.reading(options.TABLE)
def score(
    context: Context,
    folder: options.ModelFolder,
    pairs: Annotated[str, Argument(help="A file with a user and an item on each row.")],
    output: options.OutputFile = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Score pairs of user and item, in the order given."""
    from graphrec.data.io.lookups import read_pairs

    settings = options.config_from(context.params)
    model = _load(folder, settings.device, output, pairs)
    features = ["read.features"] if model.queries.context_columns else []
    options.check_settings(context.params, [*_PAIRS, *features, "device"])
    table, histories, given = read_pairs(pairs, settings.read, model.queries.context_columns)
    if absent := [name for name in model.queries.context_columns if name not in given]:
        remark(f"Taken from what is known of each user: {', '.join(absent)}.")
    scores = model.score(table["user"], table["item"], histories=histories, context=given)
    remark(meaning_of_scores(model.summary.gives_probabilities))
    deliver([table.append_column("score", [scores])], output, as_json, few=False)


def recommend(
    context: Context,
    folder: options.ModelFolder,
    user: Annotated[str | None, Option(help="A user of the log.")] = None,
    history: Annotated[str | None, Option(help="A comma list of items, oldest first.")] = None,
    recent: Annotated[str | None, Option(help="Items that follow the user's own.")] = None,
    all_users: Annotated[bool, Option("--all-users", help="Every user of the log.")] = False,
    k: options.Count = 10,
    seen: Annotated[
        bool | None,
        Option("--seen/--no-seen", help="Allow items already had. By default, if users repeat."),
    ] = None,
    allow: Annotated[
        list[str] | None, Option(help="A comma list of the only items to give.")
    ] = None,
    allow_file: IdFiles = None,
    block: Annotated[list[str] | None, Option(help="A comma list of items never to give.")] = None,
    block_file: IdFiles = None,
    explain: Annotated[bool, Option("--explain", help="Name the items behind each.")] = False,
    context_text: Annotated[
        str | None, Option("--context", help="Features' values now, as in device=phone,hour=20.")
    ] = None,
    items: options.Titles = None,
    output: options.OutputFile = None,
    device: options.Device = None,
    address: options.Address = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """Recommend items for a user, a history, or every user."""
    from graphrec.data.io.id_lists import split_ids

    if (user is not None) + (history is not None) + all_users != 1:
        raise GraphrecError("give one of --user, --history and --all-users")
    if address is not None and not all_users:
        raise GraphrecError("--address takes --all-users")
    if (explain or context_text is not None or recent is not None) and all_users:
        raise GraphrecError("--explain, --context and --recent take one --user or --history")
    device = options.config_from(context.params).device
    if address is not None and device not in ("auto", "cpu"):
        raise GraphrecError(
            f"--address recommends on the cluster's CPUs; leave out --device {device}"
        )
    id_files = [*(allow_file or ()), *(block_file or ())]
    model = _open(context, device if address is None else "cpu", *id_files)
    filters = {
        "allow": _listed(model, "--allow", allow, allow_file),
        "block": _listed(model, "--block", block, block_file),
    }
    if filters["allow"] == []:
        raise GraphrecError("the allow list is empty, so nothing could be recommended")
    if seen is None:
        verdict = "allowed (--no-seen)" if model.recommends_seen else "left out (--seen)"
        share = f"{model.summary.repeat_rate:.1%} of a user's events"
        remark(f"{share} are repeats, so seen items are {verdict}.")
    if all_users:
        remark(meaning_of_scores(model.summary.gives_probabilities))
        with task_runner_at(address, None, "cpu") as spread:
            tables = model.recommend_all(k, seen, spread=spread, **filters)
            deliver(_with_progress(tables, len(model.users)), output, as_json, few=False)
        return
    history_ids = None if history is None else split_ids(history, _are_items(model), "--history")
    context_values = options.pairs(options.comma_list(context_text), "--context")
    best = model.recommend(
        user,
        history=history_ids,
        recent=split_ids(recent or "", _are_items(model), "--recent"),
        k=k,
        include_seen=seen,
        explain=explain,
        context=context_values,
        **filters,
    )
    are_counts = any(each.popular for each in best)
    remark(meaning_of_scores(model.summary.gives_probabilities and not are_counts))
    deliver_results(best, output, as_json, user=user)


def similar(
    context: Context,
    folder: options.ModelFolder,
    item: Annotated[str, Argument(help="An item of the log.")],
    k: options.Count = 10,
    items: options.Titles = None,
    output: options.OutputFile = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """List the items nearest to one, by their vectors or else by the graph."""
    deliver_results(_open(context, "cpu").similar(item, k), output, as_json)


def _load(
    folder: Path, device: str, output: Path | None, *sources: str | Path | None
) -> "Recommender":
    """Open a model, and refuse an `output` that would replace its log or one of the `sources`."""

    model = graphrec.load(folder, device, mapped=True)
    options.protect_inputs(output, *sources, *map(Path, model.log.origin.files))
    return model


def _open(context: Context, device: str, *id_files: Path) -> "Recommender":
    """Load the model for `recommend` or `similar`, with titles from the file of --items."""
    flags = context.params
    settings, items = options.config_from(flags), flags["items"]
    if items is None and settings.items.model_fields_set:
        raise GraphrecError("--set items.* says how to read the file of --items, which is missing")
    options.check_settings(flags, _TITLES + ["device"] * ("device" in flags))
    output = flags["output"] and Path(flags["output"])
    model = _load(flags["folder"], device, output, items, *id_files)
    if items is not None:
        model.use_titles(items, **settings.items.model_dump(exclude_unset=True))
    return model


def _are_items(model: "Recommender") -> "AreIds":
    return lambda texts: model.items.find(texts) >= 0


def _listed(
    model: "Recommender", flag: str, texts: list[str] | None, files: list[Path] | None
) -> list[str] | None:
    """Collect the ids of --allow or --block and of its -file form. None means neither is given.

    A file that names no known item, or a file name in place of ids, is an error, so that a mistake
    in a block list cannot let items through.
    """
    from graphrec.data.io.id_lists import read_item_list, split_ids

    ids, are_items = [], _are_items(model)
    for source in [*(texts or ()), *(files or ())]:
        if isinstance(source, Path):
            found = read_item_list(source, are_items)
        else:
            found = split_ids(source, are_items, flag)
        if found and not are_items(found).any():
            if isinstance(source, Path):
                raise GraphrecError(f"{source}: no line is an item of the model, as {found[0]!r}")
            if os.path.isfile(source):  # noqa: PTH113 (Path raises on a long list)
                raise GraphrecError(f"{flag} takes ids; a file goes in {flag}-file")
        ids += found
    return ids if texts or files else None


def _with_progress(tables: Iterator["pa.Table"], users: int) -> Iterator["pa.Table"]:
    from graphrec.progress import progress_bar

    with progress_bar("recommending", users) as show:
        done = 0
        for table in tables:
            yield table
            done += len(table["user"].unique())
            show(done, f"{done:,} of {users:,} users")
