"""Test AUC of the best Res variant, against a plain table and a tuned plain-l2.

Every choice is made on validation. plain and plain-l2 are tuned with one seed, by a search of one
setting at a time; the Res variants keep the defaults, and only the variant is chosen.
"""

from functools import partial

from harness import compared, data_folder, describe_machine, events_of, report

import graphrec
from graphrec.training.compare import Cell

MODELS = ("mlp", "pnn", "din")
RES = ("res-mean", "res-gcn", "res-attention")
PENALTIES = [{"embedding.l2": 4}, {"embedding.l2": 16}, {"embedding.l2_count": None}]
LARGER_BATCH = {"training.batch_size": 4096}
SEARCHES = {
    "plain": [[{"training.learning_rate": 1e-2}, LARGER_BATCH]],
    "plain-l2": [[{"training.learning_rate": 1e-3}, LARGER_BATCH], PENALTIES],
}


def tuned(log: graphrec.Interactions, model: str, embedding: str) -> Cell:
    best: dict = {}
    trial = partial(compared, log, model, embedding, seeds=1)
    for changes in SEARCHES[embedding]:
        options = [best, *(best | change for change in changes)]
        best = max(options, key=lambda settings: trial(settings).validation)
    print(f"  {model} + {embedding} is tuned to {best or 'the defaults'}")
    return compared(log, model, embedding, best)


def measure(name: str, log: graphrec.Interactions, model: str) -> None:
    res = max((compared(log, model, variant, {}) for variant in RES), key=lambda c: c.validation)
    ours = res.metrics["auc"]
    for baseline, target in (("plain", 0.020), ("plain-l2", 0.012)):
        theirs = tuned(log, model, baseline).metrics["auc"]
        what = f"{name}, {model}, {res.embedding} over tuned {baseline}"
        report(what, ours - theirs, "≥", target, f"{ours:.4f} against {theirs:.4f}")
    if (name, model) == ("beauty", "din"):
        report("beauty, din, AUC", ours, "≥", 0.80)


def main() -> None:
    data = data_folder(__doc__)
    describe_machine()
    for name in ("beauty", "sports"):
        log = graphrec.read(events_of(data, name))
        for model in MODELS:
            measure(name, log, model)


if __name__ == "__main__":
    main()
