"""Whole-catalogue accuracy of the default model and of every retriever, with default settings."""

from math import nan

from harness import compared, data_folder, describe_machine, events_of, report

import graphrec
from graphrec import registry

# The best published figures found for ids alone; docs/results.md has their sources.
PUBLISHED = {
    "beauty": {"ndcg@10": 0.0611, "hr@10": 0.1008},
    "sports": {"ndcg@10": 0.0323, "hr@10": 0.0612},
    "lastfm": {"ndcg@10": 0.0435, "hr@10": 0.0807},
    "ml-1m": {"ndcg@10": 0.1893, "hr@10": 0.3294},
}
TRAINING_MINUTES = {"beauty": 5, "sports": 8, "lastfm": 3, "ml-1m": 30}
EMBEDDING = "res"


def show(log: graphrec.Interactions, model: str, embedding: str, split: str) -> None:
    cell = compared(log, model, embedding, {"split": split}, seeds=1)
    names = ("hr@10", "ndcg@10", "tail_ndcg@10", "coverage@10")
    figures = ", ".join(f"{name} {cell.metrics[name]:.4f}" for name in names)
    print(f"  {cell.model} {cell.embedding}: {figures}, {cell.seconds:.0f} s", flush=True)


def main() -> None:
    data = data_folder(__doc__)
    describe_machine()
    for name, targets in PUBLISHED.items():
        log, seeds = graphrec.read(events_of(data, name)), 1 if name == "ml-1m" else 3
        cell = compared(log, "pipeline", EMBEDDING, {}, seeds)
        for metric, target in targets.items():
            report(
                f"{name}, {metric}",
                cell.metrics[metric],
                "≥",
                target,
                f"sd {cell.spread or nan:.4f}",
            )
        report(f"{name}, minutes", cell.seconds / 60, "≤", TRAINING_MINUTES[name])

    print("beauty, one seed")
    beauty = graphrec.read(events_of(data, "beauty"))
    for model in registry.retrievers.names():
        learned = registry.retrievers[model].takes_embedding
        for embedding in ("plain", EMBEDDING)[: 1 + learned]:
            show(beauty, model, embedding, "last")
    show(beauty, "vectors", "item2vec", "last")

    print("ml-latest-small, split by time, one seed")
    ratings = graphrec.read(data / "ml-latest-small" / "ratings.csv")
    for model in ("popular", "graph", "dssm", "sasrec", "pipeline"):
        show(ratings, model, EMBEDDING, "time")


if __name__ == "__main__":
    main()
