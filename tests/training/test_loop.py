import numpy as np
import pytest
import torch

import graphrec
from graphrec import GraphrecError
from graphrec.data.splits import split
from graphrec.evaluation.evaluator import evaluate, popularity_auc
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import configure, resolve
from graphrec.training.fitting import fitter_for


@pytest.fixture(scope="module")
def parts(log_without_repeats):
    return split(log_without_repeats, "last")


@pytest.mark.parametrize(
    ("model", "embedding"),
    [
        ("mlp", "res-gcn"),
        ("pnn", "plain"),
        ("pnn", "res-mean"),
        ("din", "plain-l2"),
        ("din", "res-attention"),
    ],
)
def test_models_learn_more_than_popularity(parts, quick, model, embedding, device):
    config = configure(quick, {"training.max_epochs": 12}, model=model, embedding=embedding)
    trainer = fitter_for(TrainingData(parts.train, configure(config, device=device)))
    trainer.fit(parts.validation)
    pairs = parts.test.pairs
    found = evaluate(pairs, trainer.network.predict(pairs.examples))["auc"]
    assert found > popularity_auc(parts.train, pairs) + 0.1


def test_training_stops_after_the_peak_and_returns_to_it(parts, quick):
    trainer = fitter_for(TrainingData(parts.train, configure(quick, {"training.max_epochs": 200})))
    checks = []
    peak = trainer.fit(parts.validation, [lambda _, check: checks.append(check)])
    assert peak == max(checks, key=lambda check: check.validation) != checks[-1]
    assert checks[-1].epoch < 200
    logits = trainer.network.predict(parts.validation.pairs.examples)
    assert evaluate(parts.validation.pairs, logits)["auc"] == peak.validation


@pytest.mark.parametrize("repeats", [False, True])
def test_an_epoch_has_every_event_once_with_fresh_negatives(
    repeats, log, log_without_repeats, quick
):
    log = log if repeats else log_without_repeats
    trainer = fitter_for(TrainingData(log, configure(quick)))
    batches, epochs = trainer.batches(), []
    for _ in range(2):
        rows = [next(batches) for _ in range(trainer.steps_per_epoch)]
        table = np.vstack([np.c_[each.users, each.depths, each.candidates] for each in rows])
        epochs.append(np.unique(table, axis=0))
    np.testing.assert_array_equal(epochs[0][:, 2], log.sequences.values)
    np.testing.assert_array_equal(epochs[1][:, 2], log.sequences.values)
    assert np.mean(epochs[0][:, 3] == epochs[1][:, 3]) < 0.05
    assert (epochs[0][:, 2] != epochs[0][:, 3]).all()
    assert any(negative in log.sequences[user] for user, _, _, negative in epochs[0]) == repeats


def test_the_seed_decides_the_model_and_the_callers_generator_is_left_alone(log, quick):
    before = torch.get_rng_state()
    first, again, other = (
        graphrec.train(log, seed=seed, device="cpu", config=quick).retriever.vectors
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), before)


def test_an_item_late_in_a_long_sequence_is_trained(log_of, quick):
    log = log_of({"bot": [*"ab" * 5000, "late"], "u": ["c", "late"], "v": ["late"]})
    trainer = fitter_for(
        TrainingData(log, configure(quick, {"training.epochs": 1}, embedding="plain"))
    )
    late = log.items.encode(["late"])[0]
    assert (trainer.examples.candidates == late).sum() == 3
    before = trainer.network.embedding.table()[late]
    trainer.fit()
    assert not torch.equal(trainer.network.embedding.table()[late], before)


@pytest.mark.parametrize("rate", [1e3, 1e12, 1e30])
@pytest.mark.parametrize("epochs", [None, 0.01, 2])
def test_a_huge_learning_rate_ends_with_a_message(log, quick, rate, epochs):
    settings = {**quick, "training.learning_rate": rate, "training.epochs": epochs}
    with pytest.raises(GraphrecError, match=r"diverged; lower training\.learning_rate"):
        graphrec.train(log, config=settings)


def test_a_log_with_no_possible_negative_is_refused(log_of):
    with pytest.raises(GraphrecError, match="no negatives"):
        graphrec.train(log_of({"u": "ab", "v": "ba"}), "din")


def test_a_log_too_small_to_validate_still_trains(log_of, caplog):
    model = graphrec.train(log_of({"u": "ab", "v": "c"}), "din")
    assert [each.item for each in model.recommend("u")] == ["c"]
    assert "too few events" in caplog.text


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_missing_gpu_is_named(log):
    with pytest.raises(GraphrecError, match="sees 0 CUDA devices"):
        graphrec.train(log, device="cuda")


def test_a_split_that_leaves_no_next_item_is_skipped(log_of):
    assert graphrec.train(log_of({"u": "abc", "v": "def"}), "sasrec").summary.epochs == 3


@pytest.mark.parametrize("model", ["pnn", "sasrec"])
@pytest.mark.parametrize("length", ["training.epochs", "training.max_epochs"])
def test_a_snapshot_goes_on_exactly(parts, model, length, tmp_path):
    settings = {"embedding.dim": 8, "training.batch_size": 64, length: 4}
    config = resolve(settings, model=model, device="cpu")
    whole, saved = fitter_for(TrainingData(parts.train, config)), []

    def save(trainer, check):
        saved.append(tmp_path / str(check.epoch))
        torch.save(trainer.snapshot(), saved[-1])

    peak = whole.fit(parts.validation, [save])
    for snapshot in (saved[1], saved[-1]):
        resumed = fitter_for(TrainingData(parts.train, config))
        resumed.restore(torch.load(snapshot, weights_only=True))
        assert resumed.fit(parts.validation) == peak
        torch.testing.assert_close(
            resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0
        )


@pytest.mark.parametrize("name", ["pnn", "dssm"])
def test_an_epoch_on_a_sample_takes_that_share_of_the_events(name, log):
    def events_in_an_epoch(share):
        config = resolve({"training.sample": share}, model=name, embedding="plain")
        batches = fitter_for(TrainingData(log, config)).epoch()
        return sum(len(each) if name == "pnn" else len(each[0].targets()) for each in batches)

    assert events_in_an_epoch(0.25) == pytest.approx(events_in_an_epoch(1) / 4, rel=0.25)


def test_a_model_that_cannot_fit_is_refused_before_it_starts(log, monkeypatch):
    monkeypatch.setattr("graphrec.limits.memory", lambda: 2**24)
    graphrec.train(log, "pnn", config={"training.epochs": 0.1})
    for start in (graphrec.train, graphrec.compare):
        with pytest.raises(GraphrecError, match=r"on 200 items needs at least .* embedding\.dim"):
            start(log, "pnn", config={"embedding.dim": 8192})
