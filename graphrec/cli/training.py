"""The commands that train models: train, compare and demo."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Context, Option

import graphrec
from graphrec.cli import options
from graphrec.cli.clusters import task_runner_at, workers_at
from graphrec.cli.comparison import print_comparison
from graphrec.cli.data import read_and_report
from graphrec.cli.output import meaning_of_scores, print_json, print_table, remark

_MODELS = "pipeline, sasrec, graph, din, or another model from `graphrec plugins`."
_EMBEDDINGS = (
    "res, res-attention, plain, another name from `graphrec plugins`, or a file of vectors."
)


@options.reading(options.LOG)
def train(
    context: Context,
    log: options.Log,
    output: Annotated[Path, Option("--output", "-o", help="A new folder, or a model to replace.")],
    model: Annotated[str | None, Option(help=f"{_MODELS} By default the first.")] = None,
    embedding: Annotated[str | None, Option(help=f"{_EMBEDDINGS} By default the first.")] = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on from the last checkpoint in DIR.")
    ] = False,
    workers: Annotated[int | None, Option(min=1, help="Share each step among Ray workers.")] = None,
    address: options.Address = None,
    items: options.Items = None,
    users: options.Users = None,
    seed: options.Seed = None,
    split: options.Split = None,
    device: options.Device = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Train a model on a log, and save it.

    The number of epochs is picked on held-out events; the model is then fitted on every event.
    """
    from graphrec.models.resolve import resolve
    from graphrec.persistence.store import check_destination

    settings = options.config_from(context.params, model=model, embedding=embedding)
    check_destination(output)
    events = read_and_report(log, resolve(settings), items, users)
    with workers_at(address, workers, settings.device) as group:
        trained = graphrec.train(
            events, config=settings, output=output, resume=resume, workers=group
        )
    summary = trained.summary
    remark(meaning_of_scores(summary.gives_probabilities))
    if as_json:
        used = trained.config.model_dump()
        print_json({"output": str(output), "config": used, **asdict(summary)})
        return
    if summary.validation is not None:
        is_latest = summary.split == "latest"
        where = "users' latest events" if is_latest else f"the {summary.split!r} split"
        print(f"Validation {summary.metric.upper()} {summary.validation:.4f} on {where}.")
    trained_for = f", after {summary.epochs:.3g} epochs on all events" if summary.epochs else ""
    print(f"Saved {trained.title} to {output}{trained_for}.")


@options.reading(options.LOG)
def compare(
    context: Context,
    log: options.Log,
    model: Annotated[str | None, Option(help=f"A comma list of {_MODELS} By default din.")] = None,
    embedding: Annotated[str | None, Option(help=f"A comma list of {_EMBEDDINGS}")] = None,
    items: options.Items = None,
    users: options.Users = None,
    seeds: Annotated[int, Option(min=1, help="How many times to train each cell.")] = 3,
    catalogue: Annotated[
        bool, Option("--catalogue", help="Whole-catalogue figures, even for rankers alone.")
    ] = False,
    seed: Annotated[int | None, Option(help="The first seed.")] = None,
    split: options.Split = None,
    device: options.Device = None,
    report: Annotated[Path | None, Option(help="Also write an HTML report.")] = None,
    cache: options.Cache = None,
    fresh: options.Fresh = False,
    address: options.Address = None,
    gpus_per_trial: options.Gpus = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Measure models and embeddings on held-out events.

    Finished runs are kept, so the same command continues after an interruption.
    """
    settings = options.comparison_config(context.params)
    options.protect_inputs(report, log, items, users, config)
    cache_folder = options.run_cache(cache, fresh)
    events = read_and_report(log, settings, items, users)
    with task_runner_at(address, gpus_per_trial, settings.device) as spread:
        comparison = graphrec.compare(
            events,
            options.comma_list(model),
            options.comma_list(embedding),
            seeds=seeds,
            catalogue=catalogue,
            config=settings,
            report=report,
            cache=cache_folder,
            spread=spread,
        )
    print_json(asdict(comparison)) if as_json else print_comparison(comparison)


def demo(device: options.Device = None, as_json: options.Json = False) -> None:
    """Compare a plain table with Res-embedding on simulated data, and recommend."""
    from graphrec.models.resolve import configure

    simulator = graphrec.Simulator()
    log = simulator.log()
    remark(f"The data is simulated: {log}, in {simulator.domains} interest domains.")
    config = configure(model="pnn", split="last", device=device)
    comparison = graphrec.compare(log, None, ["plain", "res"], seeds=1, config=config)
    epochs = {"training.epochs": comparison.cells[-1].epochs}
    model = graphrec.train(log, config=configure(config, epochs))

    def domain(item: str) -> int:
        return int(simulator.item_domains[int(item.removeprefix("i"))])

    history = [item for item in log.items.ids.to_pylist() if domain(item) == 0][:3]
    found = model.recommend(history=history, k=5)
    best = [{"item": item, "score": score, "domain": domain(item)} for item, score in found]
    if as_json:
        shown = {"history": history, "recommendations": best}
        print_json({"simulated": True, "comparison": asdict(comparison), **shown})
        return
    print("\nOn simulated data:")
    print_comparison(comparison)
    print(f"\nRecommended after {', '.join(history)}, which are all from domain 0:\n")
    rows = ([f"{each['item']}", f"{each['score']:.4f}", f"{each['domain']}"] for each in best)
    print_table(["item", "score", "true domain"], rows)
    print("\nNext, on your own log: graphrec compare LOG")
