"""Commands that ask a saved model."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import graphrec
from graphrec.cli import options
from graphrec.cli.output import deliver, remark
from graphrec.errors import GraphrecError

if TYPE_CHECKING:
    import pyarrow as pa

    from graphrec.serving.recommender import Recommendation, Recommender


def score(
    context: Context,
    folder: options.ModelFolder,
    pairs: Annotated[str, Argument(help="A file with a user and an item on each row.")],
    output: options.OutputFile = None,
    device: options.Device = "auto",
    columns: options.Columns = None,
    sep: options.Sep = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    format: options.Format = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """Score pairs of user and item, in the order given."""
    from graphrec.data.reading import read_table

    options.protect_input(pairs, output)
    model = graphrec.load(folder, device or "auto")
    table = read_table(pairs, **options.config_from(context.params).read.model_dump())
    scores = model.score(table["user"], table["item"])
    remark("Scores rank items; trained on sampled negatives, they are not click probabilities.")
    deliver([table.append_column("score", [scores])], output, as_json, few=False)


def recommend(
    folder: options.ModelFolder,
    user: Annotated[str | None, Option(help="A user of the log.")] = None,
    history: Annotated[str | None, Option(help="A comma list of items, oldest first.")] = None,
    all_users: Annotated[bool, Option("--all-users", help="Every user of the log.")] = False,
    k: options.Count = 10,
    seen: Annotated[
        bool | None,
        Option("--seen/--no-seen", help="Allow items already had. By default, if users repeat."),
    ] = None,
    output: options.OutputFile = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Recommend items for a user, a history, or every user."""
    if (user is not None) + (history is not None) + all_users != 1:
        raise GraphrecError("give one of --user, --history and --all-users")
    model = graphrec.load(folder, device or "auto")
    if seen is None:
        verdict = "allowed (--no-seen)" if model.recommends_seen else "left out (--seen)"
        remark(
            f"{model.summary.repeat_rate:.1%} of events are repeats, so seen items are {verdict}."
        )
    if all_users:
        deliver(_for_everyone(model, k, seen), output, as_json, few=False)
        return
    items = None if history is None else options.comma_list(history)
    best = model.recommend(user, history=items, k=k, include_seen=seen)
    deliver([_ranked(best, user=user)], output, as_json, few=True)


def similar(
    folder: options.ModelFolder,
    item: Annotated[str, Argument(help="An item of the log.")],
    k: options.Count = 10,
    output: options.OutputFile = None,
    as_json: options.Json = False,
) -> None:
    """List the items nearest to one, by the cosine of their vectors."""
    deliver([_ranked(graphrec.load(folder, "cpu").similar(item, k))], output, as_json, few=True)


def _for_everyone(model: "Recommender", k: int, seen: bool | None) -> Iterator["pa.Table"]:
    from graphrec.progress import progress_bar

    with progress_bar("recommending", len(model.users)) as show:
        done = 0
        for table in model.recommend_all(k, seen):
            yield table
            done += len(table["user"].unique())
            show(done, f"{done:,} of {len(model.users):,} users")


def _ranked(best: list["Recommendation"], **leading: str | None) -> "pa.Table":
    import pyarrow as pa

    return pa.table(
        {
            **{name: pa.array([text] * len(best), pa.string()) for name, text in leading.items()},
            "item": pa.array([each.item for each in best], pa.string()),
            "rank": pa.array(range(1, len(best) + 1), pa.int64()),
            "score": pa.array([each.score for each in best], pa.float64()),
        }
    )
