"""The paper's experiments, on any log."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from os import PathLike
from typing import Any

from graphrec.config import ConfigSource
from graphrec.data.sampling.examples import Examples
from graphrec.data.splits import with_fewer_users
from graphrec.errors import GraphrecError
from graphrec.experiments.compare import BASELINE, DEFAULT_MODEL, Experiment, grid_of, names_in
from graphrec.experiments.report.facts import Point, ReportFacts, Sweeps, Tightness
from graphrec.experiments.results import Comparison
from graphrec.experiments.runs import Task
from graphrec.models.embeddings.res import Domains, Res, Smooth
from graphrec.models.recipes import AUC
from graphrec.models.resolve import configure, embedding_recipe, is_ranker, resolve, user_settings
from graphrec.tasks import TaskRunner, run_serially

EMBEDDINGS = (
    *(BASELINE, "plain-l2", "item2vec", "node2vec"),
    *("res-mean", "res-gcn", "res-attention", "res-domains", "res"),
)
PENALTIES = (0, 0.5, 2, 8, 32, 128, 512)
SHARES = (0.1, 0.2, 0.3, 0.5, 1.0)
_PAPER_EMBEDDING = "res-attention"


@dataclass(frozen=True)
class Study:
    """The results of `study`.

    Attributes:
        verdict: the conclusion, in words.
        comparison: the embeddings' results. Its last cell is a plain table of twice the width.
        sweeps: test AUC against the residual's size and the share of users, with one seed.
        tightness: how tightly the embeddings' vectors cluster by domain, with the paper's bound.
    """

    verdict: str
    comparison: Comparison
    sweeps: Sweeps
    tightness: list[Tightness]


def study(
    log: Any,
    model: str | None = None,
    embeddings: Sequence[str] | None = None,
    *,
    items: Any = None,
    users: Any = None,
    seeds: int = 3,
    report: str | PathLike[str] | None = None,
    config: ConfigSource = None,
    cache: str | PathLike[str] | None = None,
    spread: TaskRunner = run_serially,
) -> Study:
    """Compare embeddings in one ranker, and vary the residual's penalty and the amount of data.

    Args:
        log: `Interactions`, or anything that `read` takes.
        model: the name of a ranker. The default is the configured model, or else `din`.
        embeddings: names of embeddings, by default `EMBEDDINGS`. `plain` is always included.
        items: a file or table of item features.
        users: a file or table of user features.
        seeds: how many times to train each embedding in the comparison. The sweeps use one seed.
        report: an HTML file to write.
        config: a YAML file or a mapping of settings.
        cache: a folder in which finished runs are kept, so that they are not repeated.
        spread: the `TaskRunner` that executes the runs. By default they run in turn, in this
            process.

    Returns:
        A `Study`, with the comparison, the sweeps and a verdict.

    Example:
        >>> result = graphrec.study("events.csv", "din", ["res"], report="study.html")
        >>> print(result.verdict)
    """
    base = configure({"model": DEFAULT_MODEL}, user_settings(config), model=model)
    names = list(dict.fromkeys([BASELINE, *(names_in(embeddings) or EMBEDDINGS)]))
    grid, name = grid_of(base, [base.model.name], names), base.model.name
    if not is_ranker(base):
        raise GraphrecError(f"a study takes a ranker such as din; for {name}, use compare --report")
    plain = grid[name, BASELINE]
    wide = 2 * plain.embedding.settings["dim"]
    grid[name, f"{BASELINE}, {wide} wide"] = resolve(plain, {"embedding.dim": wide})
    experiment = Experiment.of(log, items, users, base, grid, seeds, False, report, cache, spread)

    residual = Res | Smooth | Domains
    kinds = [n for n in names if isinstance(embedding_recipe(grid[name, n]), residual)]
    swept = [each for each in (_PAPER_EMBEDDING, "res") if each in kinds] or kinds[:1]
    by_penalty = {
        ("l2", each, l2): Task(resolve(grid[name, each], {"embedding.l2": l2}), detailed=True)
        for each in swept
        for l2 in PENALTIES
    }
    train = experiment.parts.train
    shares = [s for s in SHARES if Examples.for_training(with_fewer_users(train, s))]
    by_share = {
        ("share", each, share): Task(grid[name, each], share=share)
        for each in (BASELINE, *swept)
        for share in shares
    }
    runs = experiment.run(experiment.tasks(detailed=True) | by_penalty | by_share)
    comparison, sweeps = experiment.comparison(runs), Sweeps({}, {})
    for _, each, l2 in by_penalty:
        run = runs["l2", each, l2]
        point = Point(run.details["residual_share"].item(), run.metrics(experiment.parts)[AUC], l2)
        if 0 < point.x < inf:  # a graph with no edges has no central vectors
            sweeps.by_residual.setdefault(each, []).append(point)
    for _, each, share in by_share:
        point = Point(share, runs["share", each, share].metrics(experiment.parts)[AUC], None)
        sweeps.by_share.setdefault(each, []).append(point)
    facts = ReportFacts(comparison, experiment.by_cell(runs), experiment.parts, base, sweeps)
    experiment.write(facts)
    return Study(facts.verdict, comparison, sweeps, facts.tightness)
