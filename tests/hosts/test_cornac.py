import cornac
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import graphrec
from graphrec_plugins.hosts.cornac import Graphrec, GraphrecNextItem

QUICK = {"training.epochs": 1, "embedding.dim": 8}


@pytest.fixture(scope="module")
def events(clicks):
    rows = [
        (f"u{u}", f"i{i}", 1, t) for u, own in enumerate(clicks.users) for t, i in enumerate(own)
    ]
    table = pd.DataFrame(rows, columns=["user", "item", "rating", "time"])
    return table.drop_duplicates(["user", "item"]).sample(frac=1, random_state=0)


@pytest.mark.parametrize("model", ["graph", "swing", "popular"])
def test_its_scores_are_those_of_the_same_model_trained_directly(model, events):
    dataset = cornac.data.Dataset.from_uirt(list(events.itertuples(index=False)))
    ours, direct = Graphrec(model).fit(dataset), graphrec.train(events, model)
    user, items = dataset.uid_map["u3"], dataset.item_ids
    assert_allclose(ours.score(user), direct.score(["u3"] * len(items), items), rtol=1e-5)
    assert ours.score(user, 5) == ours.score(user)[5]
    assert ours.score(10**6).tolist() == events["item"].value_counts()[items].tolist()


@pytest.mark.parametrize("model", ["pipeline", "din"])
def test_it_runs_in_an_experiment_with_unknown_ids_and_reloads(model, events):
    rows = list(events.itertuples(index=False))
    strangers = [("new", "i1", 1, 0), ("u1", "new", 1, 99)]
    method = cornac.eval_methods.BaseMethod.from_splits(
        rows[300:], rows[:300] + strangers, fmt="UIRT", exclude_unknowns=False
    )
    ours = Graphrec(model, config=QUICK).clone({"seed": 1})
    experiment = cornac.Experiment(method, [ours], [cornac.metrics.AUC()], save_dir="saved")
    experiment.run()
    assert experiment.result[0].metric_avg_results["AUC"] > 0.5
    assert ours.fitted.config.seed == 1
    assert "new" not in ours.fitted.items.ids.to_pylist()
    assert_allclose(Graphrec.load(f"saved/{ours.name}").score(0), ours.score(0))


def test_next_item_evaluation_uses_each_history():
    rows = [(session, (session + t) % 20, t) for session in range(60) for t in range(4)]
    method = cornac.eval_methods.NextItemEvaluation.from_splits(rows[:200], rows[200:], fmt="SIT")
    result, _ = method.evaluate(GraphrecNextItem("graph-next"), [cornac.metrics.MRR()], False)
    assert result.metric_avg_results["MRR"] >= 0.5


def test_the_example_beats_popularity(example):
    results = example("cornac_experiment")["experiment"].result
    popular, *ours = (each.metric_avg_results["NDCG@10"] for each in results)
    assert np.min(ours) > popular
