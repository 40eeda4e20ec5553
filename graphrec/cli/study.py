"""The command that runs the paper's experiments."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Context, Option

import graphrec
from graphrec.cli import options
from graphrec.cli.clusters import task_runner_at
from graphrec.cli.comparison import print_comparison
from graphrec.cli.data import read_and_report
from graphrec.cli.output import print_json, printable


@options.reading(options.LOG)
def study(
    context: Context,
    log: options.Log,
    report: Annotated[Path, Option("--output", "-o", "--report", help="The HTML report.")] = Path(
        "study.html"
    ),
    model: Annotated[str | None, Option(help="A ranker. By default din.")] = None,
    embedding: Annotated[str | None, Option(help="A comma list. By default nine.")] = None,
    items: options.Items = None,
    users: options.Users = None,
    seeds: Annotated[int, Option(min=1, help="How many times to train each row of the table.")] = 3,
    seed: Annotated[int | None, Option(help="The first seed.")] = None,
    split: options.Split = None,
    device: options.Device = None,
    cache: options.Cache = None,
    fresh: options.Fresh = False,
    address: options.Address = None,
    gpus_per_trial: options.Gpus = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Run the Res-embedding paper's experiments on a log, and write a report.

    Finished runs are kept, so the same command continues after an interruption.
    """
    settings = options.comparison_config(context.params)
    options.protect_inputs(report, log, items, users, config)
    cache_folder = options.run_cache(cache, fresh)
    events = read_and_report(log, settings, items, users)
    with task_runner_at(address, gpus_per_trial, settings.device) as spread:
        found = graphrec.study(
            events,
            model,
            options.comma_list(embedding),
            seeds=seeds,
            report=report,
            config=settings,
            cache=cache_folder,
            spread=spread,
        )
    if as_json:
        return print_json(asdict(found))
    print_comparison(found.comparison)
    return print(f"\n{printable(found.verdict)}")
