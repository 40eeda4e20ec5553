"""The newer rankers, attributes, items with no events, and logs with real labels."""

from dataclasses import replace

import numpy as np
from harness import compared, describe_machine, events_of, parts_to_run, report, tuned

import graphrec
from graphrec.data.io.catalogue import with_features
from graphrec.data.splits import split
from graphrec.evaluation.metrics import auc
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import configure, resolve
from graphrec.training.fitting import fitter_for

WITHOUT_NEW_ITEMS = [{"training.id_dropout": 0}]
PENALTIES = [{"embedding.l2": 16}]


def with_attributes(data, name: str) -> graphrec.Interactions:
    return with_features(events_of(data, name), configure(), data / name / "items.csv")


def rankers(data) -> None:
    log = graphrec.read(events_of(data, "beauty"))
    for model in ("deepfm", "wide-deep", "dien"):
        plain, res = (compared(log, model, name, {}) for name in ("plain", "res-attention"))
        ours, theirs = res.metrics["auc"], plain.metrics["auc"]
        report(
            f"{model}, Res over plain",
            ours - theirs,
            "≥",
            0.015,
            f"{ours:.4f} against {theirs:.4f}",
        )


def attributes(data) -> None:
    """plain-l2 is tuned on validation, and the others may only switch id_dropout off."""
    for name in ("beauty", "sports"):
        log, described = graphrec.read(events_of(data, name)), with_attributes(data, name)
        for model in ("pnn", "din"):
            base = tuned(described, model, "plain-l2", [WITHOUT_NEW_ITEMS, PENALTIES]).metrics[
                "auc"
            ]
            for embedding in ("res-attention", "res")[model == "din" :]:
                alone = compared(log, model, embedding, {}).metrics["auc"]
                ours = tuned(described, model, embedding, [WITHOUT_NEW_ITEMS]).metrics["auc"]
                for what, theirs in (("ids alone", alone), ("plain-l2 with attributes", base)):
                    title = f"{name}, {model}, {embedding} with attributes over {what}"
                    report(title, ours - theirs, "≥", 0.010, f"{ours:.4f} against {theirs:.4f}")


def new_items(data) -> None:
    """A tenth of the items keep only the events that are someone's validation or test event."""
    log = with_attributes(data, "beauty")
    rng = np.random.default_rng(0)
    gone = rng.permutation(len(log.items)) < len(log.items) // 10
    rows = log.rows.filter_rows(~gone[log.sequences.values] | (log.sequences.ages() < 2))
    # A user with under three events would only train, and so bring such an item back.
    rows = rows.where(rows.sequences.lengths[rows.sequences.owners()] >= 3)
    parts = split(log.with_rows(rows), "last")
    train, events = parts.train, parts.test[parts.test.cold_items].examples
    pool = np.arange(train.trained_items, len(train.items))
    others = pool[
        (events.candidates[:, 0] - pool[0] + rng.integers(1, len(pool), len(events))) % len(pool)
    ]
    among = replace(events, candidates=np.c_[events.candidates[:, 0], others])
    print(f"{len(pool):,} items without training events, in {len(events):,} test events")
    scores = []
    for seed in range(3):
        fitter = fitter_for(TrainingData(train, resolve(model="din", seed=seed)))
        fitter.fit(parts.validation)
        scores.append(
            [auc(x.labels().ravel(), fitter.network.predict(x).ravel()) for x in (among, events)]
        )
    own, against_known = np.mean(scores, axis=0)
    report("AUC among them", own, "≥", 0.70, f"and against known items {against_known:.4f}")


def labels(data) -> None:
    ratings = graphrec.read(data / "ml-latest-small" / "ratings.csv", rating_above=3)
    for name, log, kind in (
        ("mind", graphrec.read(data / "mind" / "behaviors.tsv.gz"), "time"),
        ("ml-latest-small", ratings, "time"),
        ("ml-latest-small", ratings, "user"),
    ):
        found = graphrec.compare(log, "din", "plain,res-attention,res", config={"split": kind})
        print(f"{name} by {kind}: {found.events}, popularity {found.popularity['auc']:.4f}")
        for cell in found.cells:
            figures = {key: round(value, 4) for key, value in cell.metrics.items()}
            print(f"  {cell.embedding}: {cell.gain} {figures}", flush=True)


if __name__ == "__main__":
    folder, chosen = parts_to_run(__doc__, rankers, attributes, new_items, labels)
    describe_machine()
    for part in chosen:
        part(folder)
