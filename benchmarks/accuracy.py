"""Test AUC of `res` with its defaults, against plain tables and the other embeddings.

Every choice is made on validation, with one seed: the plain tables' settings, and which of the
other embeddings is the one to beat.
"""

from harness import compared, describe_machine, events_of, parts_to_run, report, tuned

import graphrec

MODELS = ("pnn", "din")
OTHERS = ("res-attention", "res-gcn", "res-mean", "node2vec", "item2vec")
RATES = [{"training.learning_rate": 1e-2}]
PENALTIES = [{"embedding.l2": 16}]


def sparse_log(data, name: str, target: float) -> None:
    log = graphrec.read(events_of(data, name))
    for model in MODELS:
        res = compared(log, model, "res", {})
        best = max(OTHERS, key=lambda other: compared(log, model, other, {}, 1).validation)
        rivals = (
            (tuned(log, model, "plain", [RATES]), target),
            (compared(log, model, best, {}), 0.015),
            (tuned(log, model, "plain-l2", [PENALTIES]), 0.015),
        )
        ours = res.metrics["auc"]
        for rival, lead in rivals:
            theirs, what = rival.metrics["auc"], f"{name}, {model}, res over {rival.embedding}"
            report(
                what,
                ours - theirs,
                "≥",
                lead,
                f"{ours:.4f} ± {res.spread:.4f} against {theirs:.4f}",
            )
        if name == "beauty":
            report(f"beauty, {model}, AUC", ours, "≥", 0.825)


def beauty(data) -> None:
    sparse_log(data, "beauty", 0.050)


def sports(data) -> None:
    sparse_log(data, "sports", 0.045)


def never_worse(data, name: str, model: str, seeds: int) -> None:
    """The interval is of the gain over plain, so it is shifted if plain-l2 is the better."""
    from platformdirs import user_cache_path

    settings = {
        "seeds": seeds,
        "config": {"split": "last"},
        "cache": user_cache_path("graphrec") / "runs",
    }
    plain, shrunk, res = graphrec.compare(
        events_of(data, name), model, "plain,plain-l2,res", **settings
    ).cells
    figures = " / ".join(f"{cell.metrics['auc']:.4f}" for cell in (plain, shrunk, res))
    high = res.gain.high - max(shrunk.gain.mean, 0)
    report(
        f"{name}, {model}, top of the interval over the better table",
        high,
        "≥",
        0,
        f"{figures}; {res.gain}",
    )


def other_logs(data) -> None:
    for model in MODELS:
        for name, seeds in (("lastfm", 3), ("ml-1m", 1), ("diginetica", 1)):
            never_worse(data, name, model, seeds)


def speed(data) -> None:
    """Whole runs, from building the graph to the early stop, in turns."""
    for name in ("beauty", "sports"):
        log, config = graphrec.read(events_of(data, name)), {"split": "last"}
        graphrec.compare(
            graphrec.Simulator(events=500, items=50).log(), "pnn", "res,res-attention", seeds=1
        )
        for model in MODELS:
            paper, res = graphrec.compare(
                log, model, "res-attention,res", seeds=1, config=config
            ).cells
            detail = f"{res.seconds:.1f} against {paper.seconds:.1f} s"
            report(
                f"{name}, {model}, time over res-attention's",
                res.seconds / paper.seconds,
                "≤",
                1.5,
                detail,
            )


if __name__ == "__main__":
    folder, chosen = parts_to_run(__doc__, beauty, sports, other_logs, speed)
    describe_machine()
    for part in chosen:
        part(folder)
