"""One `recommend` call in process, raw ids in and out, with a million simulated items.

One pipeline is trained, for one epoch, and each of its retrievers is also timed on its own.
"""

import logging
from dataclasses import replace

import numpy as np
from harness import describe_machine, report, seconds

import graphrec
from graphrec.models.resolve import model_recipe, resolve
from graphrec.recall.arrays import under
from graphrec.recall.filters import ItemFilter
from graphrec.recall.index import ExactIndex

CALLS = 2000


def time_calls(model: graphrec.Recommender, users: np.ndarray, target: float) -> None:
    ids = model.users.decode(users).to_pylist()
    model.recommend(ids[0])
    times = [1000 * seconds(lambda user=user: model.recommend(user)) for user in ids]
    detail = f"p99 {np.quantile(times, 0.99):.2f}"
    report(f"{model.config.model.name}, median ms", np.median(times), "≤", target, detail)


def check_index(model: graphrec.Recommender, users: np.ndarray) -> None:
    """On other users than those that the index was tuned on, and by items rather than scores."""
    retriever, query = model.retriever, model.queries.for_users(users)
    queries, eligible = retriever.scores(query).queries[0], ItemFilter.after(query.histories, False)
    for k in (10, 100):
        found, truth = (
            index.search(queries, k, eligible).items
            for index in (retriever.index, ExactIndex(retriever.vectors))
        )
        recall = np.mean([np.isin(truth[row], found[row]).mean() for row in range(len(users))])
        report(f"index recall at {k}", recall, "≥", 0.95)


def main() -> None:
    describe_machine()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("graphrec").setLevel(logging.INFO)
    log = graphrec.Simulator(events=6_000_000, items=1_030_000, domains=10_000).log()
    print(log, flush=True)
    pipeline = graphrec.train(
        log, None, "res-attention", device="cpu", config={"training.epochs": 1}
    )
    users = np.random.default_rng(1).choice(len(log.users), CALLS, replace=False)
    time_calls(pipeline, users, 10)
    for name in pipeline.config.model.settings["retrievers"]:
        arrays = under(f"parts.{name}", pipeline.artifact.arrays)
        arrays["popularity"] = pipeline.artifact.popularity
        alone = replace(pipeline.artifact, config=resolve(model=name), arrays=arrays)
        time_calls(model := graphrec.Recommender(alone, "cpu"), users, 2)
        if model_recipe(model.config).learns:
            check_index(model, users)


if __name__ == "__main__":
    main()
