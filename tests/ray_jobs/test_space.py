from pathlib import Path
from types import SimpleNamespace

import pytest

from graphrec import GraphrecError, registry
from graphrec.models.resolve import configure, resolve
from graphrec_ray.journal import Journal, Trial
from graphrec_ray.report import importances
from graphrec_ray.space import Space
from graphrec_ray.steering import EarlyStopping, TrialSearcher

SEARCHES = Path(__file__).parents[2] / "ray_jobs" / "searches"


@pytest.fixture
def propose(tmp_path):
    """The spelled-out settings of a search whose trials score as `objective` says."""

    def run(base, given=None, count=12, objective=lambda values: 0.5):
        space = Space(configure(base), given)
        searcher = run.searcher = TrialSearcher(Journal(tmp_path / "journal", {}), space, count, 0)
        found = []
        while searcher.suggest("id") != TrialSearcher.FINISHED:
            found.append(resolve(space.config(searcher.running["id"].settings)).flat_values())
            result = {"score": objective(found[-1]), "epoch": 1, "interim": False, "finished": True}
            searcher.on_trial_complete("id", result)
        return found

    return run


def varied(trials):
    return {key for trial in trials for key in trial if trial[key] != trials[0].get(key)}


@pytest.mark.parametrize("model", sorted({*registry.rankers.names(), *registry.retrievers.names()}))
def test_each_model_brings_a_space_and_starts_at_its_defaults(propose, model):
    trials = propose({"model": model}, count=4)
    assert trials[0] == resolve(model=model).flat_values()
    assert len(trials) == (1 if model == "popular" else 4)


@pytest.mark.parametrize("embedding", sorted({*registry.embeddings.names()} - {"plain"}))
def test_each_embedding_brings_a_space(propose, embedding):
    keys = varied(propose({"model": "pnn", "embedding": embedding}, count=4))
    assert "embedding.l2" in keys
    assert "embedding.name" not in keys
    assert ("graph.k" in keys) == (embedding.startswith("res") and embedding != "res-domains")
    assert ("embedding.q" in keys) == (embedding == "node2vec")


def test_what_is_set_is_fixed_and_a_file_overrides_the_rest(propose, tmp_path):
    (tmp_path / "space.yaml").write_text(
        "graph: {k: [3, 5], window: 7}\n"
        "training.learning_rate: {low: 1e-5, high: 1e-4, log: true}\n"
        "training.averaging: {low: 0, high: 0.5}\n"
        "training.patience: {low: 2, high: 9}\n"
    )
    first, *rest = propose({"model": "din", "embedding.dim": 5}, tmp_path / "space.yaml")
    assert {(t["embedding.dim"], t["graph.window"]) for t in (first, *rest)} == {(5, 7)}
    assert (first["graph.k"], {t["graph.k"] for t in rest}) == (48, {3, 5})
    assert all(1e-5 <= t["training.learning_rate"] <= 1e-4 for t in rest)
    assert len({t["training.averaging"] for t in rest}) > 8
    assert {"embedding.name", "embedding.l2", "training.patience"} < varied(rest)


def test_a_setting_applies_to_the_choices_that_have_it(propose):
    given = {"model": ["pnn", "din"], "embedding": ["plain", "res-gcn"], "model.attention": [3, 4]}
    trials = propose({"embedding.l2": 0.5}, given, count=16)[1:]
    assert {(t["model.name"], t.get("model.attention")) for t in trials} == {
        ("pnn", None),
        ("din", 3),
        ("din", 4),
    }
    assert {t.get("embedding.l2") for t in trials} == {None, 0.5}


def test_a_small_space_is_tried_once_over(propose):
    fixed = {"name": "swing", "alpha": 1, "damping": 0, "recency": 1}
    trials = propose({"model": fixed}, {"model.neighbours": [100, 5, 6]}, count=50)
    assert sorted(trial["model.neighbours"] for trial in trials) == [5, 6, 100]


def test_proposals_close_in_on_the_best_and_name_what_mattered(propose):
    trials = propose(
        {"model": "swing"}, count=40, objective=lambda t: -abs(t["model.recency"] - 0.4)
    )
    assert sorted(abs(trial["model.recency"] - 0.4) for trial in trials[20:])[10] < 0.3
    assert next(iter(importances(propose.searcher.study))) == "model.recency"


@pytest.mark.parametrize("file", sorted(SEARCHES.iterdir()), ids=lambda file: file.name)
def test_the_example_spaces_work(propose, file):
    assert len(propose({}, file, count=3)) == 3


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": ["din", "graph"]}, "search them apart"),
        ({"model": ["dinn"]}, "did you mean 'din'"),
        ({"graph.kk": [1, 2]}, "did you mean 'graph.k'"),
        ({"model.hiden": [[1], [2]]}, "did you mean 'model.hidden'"),
        ({"graph.k": [4, 0]}, "graph.k cannot be 0"),
        ({"graph.k": []}, "empty list"),
        ({"graph.k": {"low": 9, "high": 2}}, "a range is"),
        ({"graph.k": {"low": 1, "hi": 2}}, "a range is"),
        ({"split": ["last", "user"]}, "cannot be searched"),
        ({"training.epochs": [1, 2]}, "cannot be searched"),
        ({"seed": [1, 2]}, "both set and in the space"),
        ({"model": {"low": 1, "high": 2}}, "a list of names"),
        ({"graph.k": {"min": 1, "max": 2}}, "a range is"),
    ],
)
def test_a_bad_space_is_named(given, message):
    with pytest.raises(GraphrecError, match=message):
        Space(configure(model="din", seed=3), given)


def test_halving_remembers_earlier_trials_and_spares_the_defaults(tmp_path):
    past = [Trial(n, {}, "finished", curve=[[1, 0.7]]) for n in range(3)]
    halving = EarlyStopping(Journal(tmp_path, {}, past))

    def verdict(number, score, **state):
        trial = SimpleNamespace(trial_id=str(number), config={"number": number})
        halving.on_trial_add(None, trial)
        return halving.on_trial_result(None, trial, {"epoch": 1, "score": score, **state})

    assert [verdict(4, 0.6), verdict(0, 0.6), verdict(5, 0.8)] == ["STOP", "CONTINUE", "CONTINUE"]
    assert [verdict(6, 0.79, stalled=True), verdict(7, 0.9, stalled=True)] == ["STOP", "CONTINUE"]
