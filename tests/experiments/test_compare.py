import numpy as np
import pyarrow as pa
import pytest
import torch

import graphrec
from graphrec import GraphrecError
from graphrec.data import splits
from graphrec.experiments import compare as comparing
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import configure, resolve
from graphrec.training.fitting import fitter_for

RULES = {"last": splits._by_last_events, "time": splits._by_time, "user": splits._by_user}


def with_other_items(log, kind, part):
    """The log, with one part's events moved to random items, some of them new."""
    changed = RULES[kind](log.rows) == part
    items = np.array(log.items.decode(log.sequences.values).to_pylist(), object)
    items[changed] = [f"i{n}" for n in np.random.default_rng(0).integers(300, size=changed.sum())]
    users = log.users.decode(log.sequences.owners())
    return graphrec.read(pa.table({"user": users, "item": items, "time": log.positives.time}))


def trajectory(log, kind, quick):
    """The item vectors and the validation AUC at each check."""
    parts, seen = splits.split(log, kind), []
    fitter_for(TrainingData(parts.train, configure(quick, device="cpu"))).fit(
        parts.validation,
        [lambda trainer, check: seen.append((trainer.network.embedding.table(), check))],
    )
    return torch.stack([table for table, _ in seen]), [check.validation for _, check in seen]


@pytest.mark.parametrize("kind", RULES)
@pytest.mark.parametrize("embedding", ["res-attention", "item2vec", "node2vec", "siamese"])
def test_held_out_events_reach_nothing_trained(log, quick, kind, embedding):
    quick = {**quick, "embedding": embedding}
    vectors, scores = trajectory(log, kind, quick)
    other_test = trajectory(with_other_items(log, kind, splits.TEST), kind, quick)
    other_validation = trajectory(with_other_items(log, kind, splits.VALIDATION), kind, quick)
    assert torch.equal(other_test[0], vectors)
    assert other_test[1] == scores
    assert torch.equal(other_validation[0], vectors)
    assert other_validation[1] != scores


def test_cells_hold_means_spreads_and_paired_gains(log, quick):
    result = graphrec.compare(log, ["pnn"], ["plain", "res-gcn"], seeds=2, config=quick)
    plain, res = result.cells
    assert plain.gain is None
    assert res.metrics["auc"] == pytest.approx(np.mean(res.by_seed))
    assert res.spread == pytest.approx(abs(np.diff(res.by_seed)[0]) / 2**0.5)
    assert res.gain.mean == pytest.approx(res.metrics["auc"] - plain.metrics["auc"])
    assert res.gain.low < res.gain.mean < res.gain.high


def test_an_interrupted_comparison_continues(log, quick, tmp_path, monkeypatch):
    started, run = [], comparing.run

    def interrupted_once(parts, config, *how):
        started.append(config.seed)
        if started == [0, 1]:
            raise KeyboardInterrupt
        return run(parts, config, *how)

    def aucs(log=log, cache=tmp_path, **changes):
        config = configure(quick, changes, device="cpu")
        result = graphrec.compare(log, ["pnn"], ["plain"], seeds=2, config=config, cache=cache)
        return result.cells[0].by_seed

    uninterrupted = aucs(cache=None)
    monkeypatch.setattr(comparing, "run", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        aucs()
    assert aucs() == uninterrupted
    assert started == [0, 1, 1]

    aucs(**{"embedding.dim": 4})
    aucs(with_other_items(log, "last", splits.TEST))
    for file in tmp_path.iterdir():
        file.write_bytes(b"damaged")
    assert aucs() == uninterrupted
    assert len(started) == 9


def test_a_setting_applies_to_the_embeddings_that_have_it(log, quick):
    config = {**quick, "embedding.l2": 0}
    plain, unpenalised = graphrec.compare(
        log, ["mlp"], ["plain", "plain-l2"], seeds=1, config={**config, "device": "cpu"}
    ).cells
    assert plain.by_seed == unpenalised.by_seed
    with pytest.raises(GraphrecError, match=r"unknown setting 'embedding\.l2'"):
        graphrec.compare(log, ["mlp"], ["plain"], config=config)


def test_a_log_with_nothing_to_hold_out(log_of):
    with pytest.raises(GraphrecError, match="nothing to validate"):
        graphrec.compare(log_of({"u": "ab", "v": "cd"}))


@pytest.mark.parametrize("kind", RULES)
@pytest.mark.parametrize("model", ["pipeline", "sasrec"])
@pytest.mark.parametrize("part", [splits.VALIDATION, splits.TEST])
def test_held_out_events_reach_no_retriever(log, kind, model, part):
    # A pipeline stops by events of its own, so not even its length may depend on validation.
    length = "training.max_epochs" if model == "pipeline" else "training.epochs"
    config = resolve({"embedding.dim": 8, length: 1}, model=model, device="cpu")

    def arrays(log):
        parts = splits.split(log, kind)
        (fitter := fitter_for(TrainingData(parts.train, config))).fit(parts.validation)
        return fitter.arrays()

    np.testing.assert_equal(arrays(with_other_items(log, kind, part)), arrays(log))


def test_retrievers_and_rankers_meet_on_the_whole_catalogue(log, tmp_path):
    def compared():
        settings = {"embedding.dim": 8, "training.epochs": 2, "split": "last"}
        models, embeddings = ["popular", "dssm", "pnn"], ["plain", "res-gcn"]
        return graphrec.compare(log, models, embeddings, seeds=2, config=settings, cache=tmp_path)

    result = compared()
    popular, plain, res, ranker, _ = result.cells
    assert (popular.embedding, popular.metrics["hr@20"]) == ("", result.popularity["hr@20"])
    assert res.gain.mean == pytest.approx(res.metrics["ndcg@10"] - plain.metrics["ndcg@10"])
    assert (ranker.metric, plain.metric) == ("auc", "ndcg@10")
    assert 0 < ranker.metrics["hr@10"] < ranker.metrics["hr@50"]
    np.testing.assert_equal(
        [c.metrics for c in compared().cells], [c.metrics for c in result.cells]
    )


def test_each_run_takes_its_models_own_defaults(log, monkeypatch):
    configs, run = [], comparing.run

    def noting(parts, config, *how):
        configs.append(config)
        return run(parts, config, *how)

    monkeypatch.setattr(comparing, "run", noting)
    graphrec.compare(log, ["dssm"], seeds=1, config={"training.epochs": 1})
    trained = graphrec.train(log, "dssm", config={"training.epochs": 1}).config
    assert (configs[0].training, configs[0].graph) == (trained.training, trained.graph)
