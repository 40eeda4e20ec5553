import io
import logging
import threading
import time

import pytest
from rich.console import Console

from graphrec import progress


@pytest.fixture
def lines(monkeypatch, caplog):
    """Returns the lines that a bar logs, once there are two or its patience has run out."""
    caplog.set_level(logging.INFO, "graphrec")
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.02, raising=False)

    def run(total, terminal=False, patience=5.0):
        monkeypatch.setattr(
            progress, "stderr", Console(file=io.StringIO(), force_terminal=terminal)
        )
        with progress.progress_bar("din", total) as show:
            show(2, "loss 0.5")
            caplog.clear()
            deadline = time.monotonic() + patience
            while len(caplog.messages) < 2 and time.monotonic() < deadline:
                time.sleep(0.01)
        return caplog.messages

    return run


@pytest.mark.parametrize(("total", "start"), [(8, "din: 25%, 0:00:"), (None, "din: 0:00:")])
def test_redirected_output_gets_lines_even_during_one_long_step(lines, total, start):
    _, *later = lines(total)
    assert later[0].startswith(start)
    assert later[0].endswith(" elapsed, loss 0.5")


def test_a_terminal_gets_the_bar_alone(lines):
    assert lines(8, terminal=True, patience=0.2) == []


def test_a_short_task_logs_nothing_and_leaves_no_thread_even_if_it_fails(caplog):
    caplog.set_level(logging.INFO, "graphrec")
    threads = set(threading.enumerate())
    with pytest.raises(KeyError), progress.progress_bar("din", 8):
        raise KeyError
    assert set(threading.enumerate()) <= threads
    assert not caplog.messages
