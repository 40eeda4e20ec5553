import numpy as np
import pandas as pd
import pytest
import pytrec_eval

import graphrec
from graphrec.data.query import Query
from graphrec.data.ragged import Ragged
from graphrec.data.sampling.examples import Examples
from graphrec.data.splits import split
from graphrec.evaluation.intervals import mean_gain
from graphrec.evaluation.retrieval import CUTOFFS, popularity_bands, rank_events, ranking_metrics
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import model_recipe, resolve
from graphrec.recall.popularity import Popular
from graphrec.training.fitting import fitter_for


@pytest.fixture(scope="module")
def no_repeats(log, log_of, histories_of):
    return log_of({user: dict.fromkeys(items) for user, items in histories_of(log).items()})


@pytest.mark.parametrize("kind", ["last", "user"])
@pytest.mark.parametrize("name", ["dssm", "graph", "popular"])
def test_metrics_match_trec_eval(no_repeats, kind, name):
    parts = split(no_repeats, kind)
    train, events, size = parts.train, parts.test.examples, len(parts.train.items)
    config = resolve({"training.epochs": 2, "embedding.dim": 8}, model=name)
    (fitter := fitter_for(data := TrainingData(train, config))).fit()
    model = model_recipe(config).open(fitter.arrays(), "cpu")
    found = ranking_metrics(train, parts.test, rank_events(model, data, events, max(CUTOFFS)))

    histories, targets = events.histories(10**6), events.candidates[:, 0]
    every = Ragged.from_matrix(np.tile(np.arange(size), (len(events), 1)))
    scores = model.scores(events.query(10**6)).at(every).reshape(-1, size)
    scores[histories.lengths == 0] = train.item_counts
    scores[histories.owners(), histories.values] = -np.inf
    # trec_eval puts the later name first among equals, so "a" loses every tie.
    runs = {
        str(row): {
            "a" if item == targets[row] else f"b{item}": float(score)
            for item, score in enumerate(scores[row])
            if score > -np.inf
        }
        for row in range(len(events))
    }
    measures = {"ndcg_cut.10,20,50", "success.10,20,50", "map_cut.10,20,50"}
    judged = pytrec_eval.RelevanceEvaluator({row: {"a": 1} for row in runs}, measures).evaluate(
        runs
    )

    def per_event(measure):
        return np.array([judged[row][measure] for row in runs])

    for k in CUTOFFS:
        hits = per_event(f"success_{k}")
        by_user = [hits[parts.test.users == user].mean() for user in set(parts.test.users)]
        assert found[f"hr@{k}"] == pytest.approx(hits.mean())
        assert found[f"recall@{k}"] == pytest.approx(np.mean(by_user))
        assert found[f"ndcg@{k}"] == pytest.approx(per_event(f"ndcg_cut_{k}").mean())
        # With one relevant item, average precision is the reciprocal rank.
        assert found[f"mrr@{k}"] == pytest.approx(per_event(f"map_cut_{k}").mean())
    in_tail = (popularity_bands(train.item_counts)[targets] == 2) & (targets >= 0)
    assert found["tail_ndcg@10"] == pytest.approx(per_event("ndcg_cut_10")[in_tail].mean())
    if name == "dssm":
        shown = np.unique(np.argsort(-scores, kind="stable")[:, :10])
        assert found["coverage@10"] == pytest.approx(len(shown) / size)


def test_a_model_that_scores_all_alike_gets_nothing(no_repeats):
    parts = split(no_repeats, "user")
    events = parts.test.examples[parts.test.examples.depths > 0]
    flat = Popular(np.ones(len(parts.train.items)))
    assert np.isinf(rank_events(flat, TrainingData(parts.train, resolve()), events, 50).ranks).all()


def test_bands_hold_a_third_of_the_events_each_and_never_part_equal_counts():
    assert popularity_bands(np.array([1, 10, 5, 2, 5, 2, 2, 3])).tolist() == [
        2,
        0,
        1,
        2,
        1,
        2,
        2,
        2,
    ]


def test_the_interval_of_a_mean_counts_users_not_events():
    by_user = np.random.default_rng(0).normal(0.1, 1, 400)
    gain = mean_gain(np.arange(400).repeat(5), by_user.repeat(5)[None])
    assert gain.mean == pytest.approx(by_user.mean())
    assert gain.high - gain.mean == pytest.approx(1.96 * by_user.std() / 20, rel=0.1)


def test_an_empty_history_is_judged_on_the_fallback_that_is_served():
    days = {"old": [1, 1, 1], "new": [28, 28]}
    rows = [
        (f"{item}{n}", item, f"2024-03-{d:02}") for item in days for n, d in enumerate(days[item])
    ]
    log = graphrec.read(pd.DataFrame(rows, columns=["user", "item", "time"]))
    model = graphrec.train(log, "graph", config={"graph.half_life": 2})
    assert model.recommend("nobody")[0].item == "new"
    nobody = Query.of_histories(Ragged.from_lists([[]]))
    event = Examples.after(nobody, log.items.find(["new"])[None])
    assert rank_events(model.retriever, TrainingData(log, model.config), event, 2).ranks == [1]
