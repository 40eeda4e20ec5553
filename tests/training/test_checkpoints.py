import os
from contextlib import suppress

import pandas as pd
import pytest

import graphrec
from graphrec import GraphrecError
from graphrec.persistence import store
from graphrec.training.checkpoints import run_folder


@pytest.fixture
def runs(tmp_path):
    return tmp_path / store.TRAINING


def interrupt(runs, key):
    """Leaves the checkpoint of a run that was stopped a while ago."""
    with suppress(KeyboardInterrupt), run_folder(runs, key, resume=False) as own:
        (own / "step.pt").write_text(key)
        os.utime(own / "step.pt", (1e9, 1e9))
        raise KeyboardInterrupt


def test_an_interrupted_run_can_be_resumed_after_another_has_finished(runs, log, tmp_path):
    interrupt(runs, "aaaa")
    graphrec.train(log, "popular", output=tmp_path)
    graphrec.train(log, "popular", output=tmp_path, resume=True)  # the leftover is no obstacle
    with run_folder(runs, "aaaa", resume=True) as own:
        assert (own / "step.pt").read_text() == "aaaa"
    assert not runs.exists()


@pytest.mark.parametrize("key", ["aaaa", "bbbb"])
@pytest.mark.parametrize("resume", [False, True])
def test_a_live_run_keeps_its_checkpoints(runs, key, resume):
    with run_folder(runs, "aaaa", resume=False) as first:
        (first / "step.pt").write_text("first")
        with run_folder(runs, key, resume) as second:
            assert not list(second.glob("*.pt"))
        assert (first / "step.pt").read_text() == "first"
    assert not runs.exists()


def test_a_run_that_starts_again_drops_its_old_checkpoints(runs):
    interrupt(runs, "aaaa")
    with run_folder(runs, "aaaa", resume=False):
        assert not list(runs.rglob("*.pt"))


def test_a_leftover_does_not_let_resume_replace_an_updated_model(runs, log, tmp_path):
    interrupt(runs, "aaaa")
    graphrec.train(log, "popular", output=tmp_path)
    graphrec.update(tmp_path, pd.DataFrame({"user": ["u1"], "item": ["new"], "time": [2e9]}))
    with pytest.raises(GraphrecError, match="finished model with updates"):
        graphrec.train(log, "popular", output=tmp_path, resume=True)
