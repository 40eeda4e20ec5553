"""Whatever stops a command, its destination is the whole old thing or the whole new one."""

import itertools
import multiprocessing
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import graphrec
from graphrec import GraphrecError
from graphrec.training import checkpoints, loop

BRIEF = "--model pnn --embedding plain --set training.epochs=1 --set model.hidden=[8]"
COMMANDS = {
    "train": f"train all.csv -o model {BRIEF}",
    "update": "update model all.csv",
    "table": "export other neighbours -o out.csv",
    "pair": "export other items -o out.npy",
}
# Each child is a fork of a process that has imported torch and run nothing, so it starts at once.
CHILD = """
import os, resource, signal, sys
from graphrec.cli.app import main
os.chdir(folder)
sys.argv = ["graphrec", *command.split()]
if size is not None:
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
if step is not None:
    steps = iter(range(10**9))
    changes = ("os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir", "os.mkdir", "open")
    def kill(event, details):
        writes = event != "open" or "graphrec-" in str(details[0]) or "version-" in str(details[0])
        if event in changes and writes and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(kill)
main()
"""


@pytest.fixture(scope="module")
def start():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["graphrec.incremental.update", "graphrec.training.rankers", "torch._dynamo"]
    )

    def started(command, size=None, step=None):
        names = {"folder": Path.cwd(), "command": command, "size": size, "step": step}
        (child := context.Process(target=exec, args=(CHILD, names))).start()
        return child

    return started


def ended(child):
    child.join()
    return child.exitcode


def state():
    outputs = {path.name: path.read_bytes() for path in Path().glob("out*") if path.exists()}
    return graphrec.load("model").artifact.log.fingerprint(), outputs


@pytest.fixture(params=COMMANDS)
def scene(request, start, tmp_path, monkeypatch):
    """A command, a way back to before it, the states before and after, and how long it takes."""
    monkeypatch.chdir(tmp_path)
    simulator, config = graphrec.Simulator(events=600, items=80, domains=4), {"training.epochs": 1}
    simulator.write("all.csv")
    log = simulator.log()
    old = graphrec.train(
        log.with_rows(log.rows.where(log.sequences.ages() > 5)), "pnn", "plain", config=config
    )
    graphrec.train(log, "pnn", "plain", config=config, output="other")

    def reset():
        old.save("model")
        graphrec.export(old, "neighbours", "out.csv")
        graphrec.export(old, "items", "out.npy")

    reset()
    assert ended(start(COMMANDS[request.param])) == 0  # so that the next run is no first one
    reset()
    before, began = state(), time.time()
    assert ended(start(COMMANDS[request.param])) == 0
    seconds, after = time.time() - began, state()
    assert before != after
    return COMMANDS[request.param], reset, (before, after), seconds


def test_a_kill_or_a_full_disk_leaves_the_old_or_the_new(scene, start, capfd):
    command, reset, wholes, seconds = scene
    rng = np.random.default_rng(0)
    for moment in rng.uniform(0.5, 1, 2) * seconds:
        reset()
        child = start(command)
        time.sleep(moment)
        child.kill()
        child.join()
        assert state() in wholes
    # Timing seldom hits the last instants, so also die just before a change to the folder.
    for step in itertools.accumulate(rng.integers(1, 4 if "export" in command else 12, 99)):
        reset()
        status = ended(start(command, step=step))
        assert status in (0, -signal.SIGKILL) and state() in wholes
        if status == 0:
            break
    for size in (0, 2000):
        reset()
        assert ended(start(command, size=size)) == 1
        assert state() == wholes[0]
    assert ended(start(command)) == 0
    assert state() == wholes[1]
    assert len(list(Path("model").iterdir())) == 3  # the pointer, the lock and one version


@pytest.mark.parametrize("name", ["din", "pipeline"])
@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_resumed_run_ends_as_an_unbroken_one(name, share, log, tmp_path, monkeypatch):
    config = {
        "model": name,
        "embedding.dim": 8,
        "training.max_epochs": 3,
        "training.batch_size": 128,
    }
    monkeypatch.setattr(checkpoints, "LEAST_SECONDS", 0)
    steps, limit, step = 0, None, loop.Trainer.step

    def counted(trainer, batch):
        nonlocal steps
        if (steps := steps + 1) == limit:
            raise KeyboardInterrupt
        return step(trainer, batch)

    monkeypatch.setattr(loop.Trainer, "step", counted)
    unbroken = graphrec.train(log, config=config)
    total, steps = steps, 0
    limit = round(share * total)
    with pytest.raises(KeyboardInterrupt):
        graphrec.train(log, config=config, output=tmp_path)
    with pytest.raises(GraphrecError, match="other events or settings"):
        graphrec.train(log, config=config, seed=1, output=tmp_path, resume=True)
    graphrec.train(log, config=config, output=tmp_path, resume=True)
    np.testing.assert_equal(graphrec.load(tmp_path).artifact.arrays, unbroken.artifact.arrays)
    assert steps < total + 50  # all that is done twice lies after one check
    assert not list(tmp_path.rglob("*.pt"))
