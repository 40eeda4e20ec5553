"""The command that runs a hyperparameter search."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from graphrec.cli import options
from graphrec.cli.data import read_and_report
from graphrec.cli.output import print_json, print_table

if TYPE_CHECKING:
    from graphrec_ray.search import Search


@options.reading(options.LOG)
def tune(
    context: Context,
    log: options.Log,
    output: Annotated[Path, Option("--output", "-o", help="A new folder, or a search to resume.")],
    model: Annotated[str | None, Option(help="A comma list. By default pipeline.")] = None,
    embedding: Annotated[str | None, Option(help="A comma list. By default the Res ones.")] = None,
    space: Annotated[Path | None, Option(help="A YAML file of choices and ranges.")] = None,
    trials: Annotated[int | None, Option(min=1, help="In all. 24 with no --minutes.")] = None,
    minutes: Annotated[float | None, Option(help="Stop the trials after this long.")] = None,
    cpus_per_trial: Annotated[int, Option(min=1)] = 1,
    gpus_per_trial: options.Gpus = None,
    address: options.Address = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the search in DIR.")] = False,
    items: options.Items = None,
    users: options.Users = None,
    seed: options.Seed = None,
    split: options.Split = None,
    device: options.Device = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Search for the best settings with Ray Tune, and save the winning model.

    What --config and --set give is held fixed.
    """
    import graphrec_ray
    from graphrec.config import as_mapping

    settings = options.comparison_config(context.params)
    names = {
        "model.name": options.comma_list(model),
        "embedding.name": options.comma_list(embedding),
    }
    search = graphrec_ray.tune(
        read_and_report(log, settings, items, users),
        output,
        space={**as_mapping(space), **{key: each for key, each in names.items() if each}},
        trials=trials,
        minutes=minutes,
        cpus_per_trial=cpus_per_trial,
        gpus_per_trial=gpus_per_trial,
        address=address,
        resume=resume,
        config=settings,
    )
    if as_json:
        print_json({"output": str(output), **asdict(search), "config": search.config.model_dump()})
    else:
        _print_search(search, output)


def _print_search(search: "Search", output: Path) -> None:
    from graphrec.models.resolve import title_of

    winner, metric, first = search.winner, search.metric, search.trials[0]
    defaults = f", against {first.score:.4f} with the defaults" if first.state == "finished" else ""
    print(
        f"Trial {winner.number} won: validation {metric.upper()} {winner.score:.4f}{defaults}. "
        f"Test {metric.upper()} {search.test[metric]:.4f}."
    )
    cut = sum(trial.state == "unfinished" for trial in search.trials)
    print(f"Time ran out with {cut} trials unfinished; --resume goes on.\n" if cut else "")
    values, shares = search.config.flat_values(), search.importances
    keys = [key for key in {**shares, **winner.settings} if key in values]
    rows = ([k, str(values[k]), f"{shares[k]:.0%}" if k in shares else ""] for k in keys)
    print_table(["setting", "value", "importance"], rows)
    title = title_of(search.config)
    print(f"\nSaved {title} to {output}, with config.yaml, trials.csv and search.png.")
