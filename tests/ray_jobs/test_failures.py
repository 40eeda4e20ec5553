"""Each test has a cluster of its own, to break."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
import ray
from ray._private.node import Node
from ray._private.parameter import RayParams

import graphrec
from graphrec_ray import connect, tune


def with_descendants(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def alive(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_alive, processes))


def test_a_search_survives_losing_a_node(log, tmp_path, monkeypatch, wait_for):
    monkeypatch.setattr("graphrec_ray.trial.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(
        "graphrec_ray.steering.EarlyStopping.on_trial_result", lambda *_: "CONTINUE"
    )
    config = {
        "model": "pnn",
        "embedding": "plain",
        "training.batch_size": 64,
        "training.max_epochs": 10,
    }
    impatient = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    with connect(num_cpus=1, _system_config=impatient), ThreadPoolExecutor(1) as thread:
        address = ray.get_runtime_context().gcs_address
        worker = RayParams(gcs_address=address, num_cpus=1, node_ip_address="127.0.0.1")
        worker.update_if_absent(object_store_memory=10**8, min_worker_port=0, max_worker_port=0)
        node = Node(worker, head=False, shutdown_at_exit=False)

        def lose_the_node():
            try:
                wait_for(lambda: len(list(tmp_path.glob(".*/checkpoints/[!.]*"))) == 2)
            finally:
                kill(with_descendants(node.all_processes["raylet"][0].process.pid))
                node.kill_all_processes(check_alive=False)

        lost = thread.submit(lose_the_node)
        wait_for(lambda: len(ray.nodes()) == 2, seconds=30)
        search = tune(log, tmp_path, trials=3, config=config)
        lost.result()
        assert sorted(each["Alive"] for each in ray.nodes()) == [False, True]
    assert [trial.state for trial in search.trials] == ["finished"] * 3
    assert sum(trial.resumed_at > 0 for trial in search.trials) == 1


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_ctrl_c_leaves_no_process_and_a_kill_loses_no_trial(simulator, tmp_path, wait_for, how):
    simulator.write(tmp_path / "events.csv")
    journal = tmp_path / "model" / ".graphrec-search" / "journal.json"
    command = [
        sys.executable,
        "-m",
        "graphrec",
        "tune",
        "events.csv",
        "-o",
        "model",
        "--model=graph",
    ]

    def finished():
        trials = json.loads(journal.read_bytes())["trials"] if journal.exists() else []
        return [trial for trial in trials if trial["state"] == "finished"]

    driver = subprocess.Popen(
        [*command, "--trials=999"], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    )
    try:
        wait_for(lambda: len(finished()) >= 3)
        processes = with_descendants(driver.pid)
    finally:
        driver.send_signal(how)
    assert "Traceback" not in driver.communicate()[1]
    assert len(processes) > 5
    if how == signal.SIGINT:
        wait_for(lambda: not alive(processes), seconds=10)
    else:
        kill(processes)  # Ray's agents would take a minute to give up
        before = finished()
        total = len(json.loads(journal.read_bytes())["trials"]) + 2
        resume = [*command, f"--trials={total}", "--resume", "--json"]
        after = json.loads(subprocess.check_output(resume, cwd=tmp_path))["trials"]
        assert [after[trial["number"]] for trial in before] == before
        assert [trial["state"] for trial in after] == ["finished"] * total
        assert len(graphrec.load(tmp_path / "model").recommend("u1")) == 10
