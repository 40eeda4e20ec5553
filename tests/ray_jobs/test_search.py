"""On one private cluster, with GPUs that are only declared."""

import os
import runpy
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import ray
from ray.core.generated.autoscaler_pb2 import ClusterConfig

import graphrec
from graphrec import GraphrecError
from graphrec.data.splits import split
from graphrec.experiments.runs import run
from graphrec.models.resolve import resolve
from graphrec_ray import OverRay, connect, sharing, tune
from graphrec_ray.resources import Resources, prepare_worker


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    with connect(num_cpus=2, num_gpus=2):
        yield


def test_a_search_from_the_defaults_to_a_saved_winner(log, tmp_path):
    """The defaults train in full, and the space is the model's own."""
    config = {"model": "pnn", "device": "cpu"}
    # One trial at a time, so that which ones are stopped does not depend on timing.
    search_with = partial(tune, log, tmp_path, trials=8, cpus_per_trial=2, config=config)
    search = search_with()
    defaults, winner, parts = search.trials[0], search.winner, split(log)
    alone = run(parts, resolve(config), catalogue=False)
    assert (defaults.state, defaults.score) == (
        "finished",
        pytest.approx(alone.validation, abs=2e-3),
    )
    assert winner.score == max(trial.score for trial in search.trials) > defaults.score
    assert "stopped" in {trial.state for trial in search.trials}
    assert len({trial.worker for trial in search.trials}) <= 3

    again = run(parts, search.config, catalogue=False)
    assert again.validation == pytest.approx(winner.score, abs=2e-3)
    assert search.test["auc"] == pytest.approx(again.metrics(parts)["auc"], abs=2e-3)
    saved, repeated = graphrec.load(tmp_path), graphrec.train(log, config=tmp_path / "config.yaml")
    assert len(saved.artifact.log) == len(log)
    np.testing.assert_allclose(saved.retriever.vectors, repeated.retriever.vectors, atol=1e-2)

    table = pd.read_csv(tmp_path / "trials.csv")
    assert table["score"].tolist() == pytest.approx([trial.score for trial in search.trials])
    assert table["graph.k"][1] == search.trials[1].settings["graph.k"]
    assert (tmp_path / "search.png").read_bytes().startswith(b"\x89PNG")

    assert search_with(resume=True).winner == winner
    with pytest.raises(GraphrecError, match="pass --resume"):
        tune(log, tmp_path, config=config)
    with pytest.raises(GraphrecError, match="had another config"):
        tune(log, tmp_path, config={**config, "seed": 1}, resume=True)


def test_a_winner_keeps_removed_ids_out(log, tmp_path):
    graphrec.train(log, "popular", output=tmp_path)
    removed = graphrec.update(tmp_path, remove_users=["u1"]).removed_events
    tune(log, tmp_path, trials=1, config={"model": "graph"})
    assert len(graphrec.load(tmp_path).log) == len(log) - removed < len(log)
    assert graphrec.update(tmp_path, log).of_removed_ids == removed


def test_a_study_on_ray_equals_one_here(log, quick):
    settings = {**quick, "training.max_epochs": 0.5, "device": "cpu"}
    here, there = (
        graphrec.study(log, None, ["plain-l2"], seeds=1, config=settings, **how)
        for how in ({}, {"spread": OverRay()})
    )
    curves = [[point.auc for point in each.sweeps.by_share["plain"]] for each in (here, there)]
    assert len(curves[0]) == 5 and curves[1] == pytest.approx(curves[0], abs=2e-3)


def test_a_trial_that_diverges_or_runs_out_of_memory_fails_alone(log, tmp_path):
    fixed = {"model.retrievers": ["graph", "dssm"], "embedding": "plain", "device": "cpu"}
    fixed |= {"model.parts.dssm": {"temperature": 0.1, "dropout": 0}, "training.max_epochs": 2}
    fixed |= {"embedding.dim": 128}
    space = {"training.learning_rate": [0.002, 1e30], "training.negatives": [1024, 10**13]}
    search = tune(log, tmp_path, space=space, config=fixed)
    errors = sorted(trial.error for trial in search.trials)
    assert [error[:11] for error in errors] == ["", "MemoryError", "MemoryError", "training di"]
    assert (search.metric, search.winner.number) == ("ndcg@10", 0)
    assert len(graphrec.load(tmp_path).recommend("u1")) == 10


@pytest.mark.parametrize(("share", "seen"), [(0.5, 1), (0.75, 2)])
def test_trials_share_a_gpu_if_they_fit_and_each_sees_its_own(log, tmp_path, share, seen):
    # A trial must outlast a worker's start, or Tune gives every one to the first worker.
    config = {"model": "pnn", "training.batch_size": 32, "training.max_epochs": 4}
    trials = tune(log, tmp_path, trials=3, gpus_per_trial=share, config=config).trials
    assert len({trial.worker for trial in trials}) >= 2
    assert {trial.gpus for trial in trials} <= {"0", "1"}
    assert len({trial.gpus for trial in trials}) == seen


def test_a_worker_keeps_to_its_cores_though_numba_was_imported_first(tmp_path):
    @ray.remote(num_cpus=1, max_calls=1)
    def threads():
        from graphrec.jit import cores

        prepare_worker(tmp_path)
        return cores()

    assert ray.get(threads.remote()) == 1


def test_a_relative_path_works_inside_trials(log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (
        f"{item} {place % 7} {place % 3}\n" for place, item in enumerate(log.items.ids.to_pylist())
    )
    Path("items.txt").write_text(f"{len(log.items)} 2\n" + "".join(rows))
    search = tune(log, "model", trials=2, config={"model": "vectors", "embedding": "items.txt"})
    assert [trial.state for trial in search.trials] == ["finished"] * 2


def test_a_search_ends_on_time(log, tmp_path):
    search = tune(log, tmp_path, minutes=0.3, config={"model": "graph"})
    ended = [trial for trial in search.trials if trial.score]
    assert max(trial.ended for trial in ended) - ended[0].started < 19


def test_requests_that_no_node_can_meet_are_refused(log, tmp_path):
    assert (Resources.for_cluster(), Resources.for_cluster(device="cpu").gpus) == (
        Resources(1, 1),
        0,
    )
    with pytest.raises(GraphrecError, match=r"needs 1 CPU and 4 GPU .* 1 × \(2 CPU and 2 GPU\)$"):
        tune(log, tmp_path / "model", gpus_per_trial=4)
    assert not (tmp_path / "model").exists()
    with pytest.raises(GraphrecError, match="whole GPUs"):
        Resources.for_cluster(gpus=1.5)

    report = ray._private.worker.global_worker.gcs_client.report_cluster_config
    large = {"name": "large", "max_count": 3, "resources": {"CPU": 16, "GPU": 4}}
    report(ClusterConfig(node_group_configs=[large]).SerializeToString())
    try:
        assert (Resources.for_cluster(gpus=4).gpus, Resources.for_cluster().gpus) == (4, 0.25)
        with pytest.raises(GraphrecError, match=r"autoscaler can add 1 × \(16 CPU and 4 GPU\)"):
            Resources.for_cluster(gpus=8)
    finally:
        report(ClusterConfig().SerializeToString())


def test_files_of_the_users_are_not_overwritten(log, tmp_path, model):
    model.save(tmp_path)
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(GraphrecError, match=r"config\.yaml would be overwritten"):
        tune(log, tmp_path)


def test_a_value_is_built_once_and_again_only_if_its_builder_dies(tmp_path):
    @ray.remote(max_retries=0)
    def fetch(cache, dies):
        def build():
            (tmp_path / str(time.time_ns())).touch()
            os._exit(1) if dies else time.sleep(2)
            return os.getpid()

        sharing.LEASE_SECONDS = 1
        return cache("key", build)

    cache = sharing.SharedCache()
    with pytest.raises(ray.exceptions.WorkerCrashedError):
        ray.get(fetch.remote(cache, True))
    assert len({*ray.get([fetch.remote(cache, False) for _ in range(3)])}) == 1
    assert len(list(tmp_path.iterdir())) == 2


def test_compare_and_recommend_give_the_same_over_ray(log, monkeypatch):
    spread = OverRay(Resources())
    here, there = (
        graphrec.compare(log, ["graph", "swing"], seeds=2, **how)
        for how in ({}, {"spread": spread})
    )
    np.testing.assert_equal([c.metrics for c in there.cells], [c.metrics for c in here.cells])

    monkeypatch.setattr("graphrec.serving.recommender.ROWS_PER_TABLE", 16 * 20)
    model = graphrec.train(log, "graph")
    tables = list(model.recommend_all(3, block=["i1"], spread=spread))
    assert len(tables) > 10
    assert pa.concat_tables(tables) == pa.concat_tables(model.recommend_all(3, block=["i1"]))


def test_a_task_whose_worker_dies_is_repeated_and_an_error_comes_home(tmp_path):
    tasks = [tmp_path / "first", tmp_path / "second"]
    die_once = "import os\nif not task.exists():\n    task.touch()\n    os._exit(1)"
    spread = OverRay(Resources())
    done = spread(exec, die_once, [{"task": task} for task in tasks], ordered=True)
    assert [task["task"] for task, _ in done] == tasks
    with pytest.raises(GraphrecError, match=r"^unknown model 'nothing'"):
        list(spread(graphrec.train, None, ["nothing"], ordered=False))


def test_the_example_tuner_runs():
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples/own_tuner.py"))
    assert (len(names["results"]), names["results"].num_errors) == (2, 0)
    assert names["best"].metrics["score"] > 0.7
