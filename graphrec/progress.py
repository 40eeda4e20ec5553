"""Progress, as a bar on a terminal and as an occasional log line anywhere else."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from threading import Event, Thread

from rich.console import Console
from rich.progress import BarColumn, Progress, Task, TextColumn, TimeElapsedColumn

SECONDS_BETWEEN_LINES = 30.0

logger = logging.getLogger("graphrec")
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress_bar(title: str, total: float | None) -> Iterator[Callable[[float, str], None]]:
    """Yields `show(completed, status)`. With no total the bar only pulses.

    When stderr is not a terminal, a plain line is logged every 30 seconds instead.
    """
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[status]}", markup=False),
    )
    with Progress(
        *columns,
        console=stderr,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not stderr.is_terminal,
    ) as bar:
        task = bar.add_task(title, total=total, status="")
        with _logging_lines(bar.tasks[0]) if bar.disable else nullcontext():
            yield lambda completed, status: bar.update(task, completed=completed, status=status)


@contextmanager
def _logging_lines(task: Task) -> Iterator[None]:
    """Log the task's progress from a thread, so that lines also appear during one long step."""
    ended = Event()

    def log_until_ended() -> None:
        while not ended.wait(SECONDS_BETWEEN_LINES):
            share = f"{task.percentage:.0f}%" if task.total else ""
            elapsed = f"{timedelta(seconds=int(task.elapsed or 0))} elapsed"
            facts = filter(None, (share, elapsed, task.fields["status"]))
            logger.info(f"{task.description}: {', '.join(facts)}")

    thread = Thread(target=log_until_ended, name="graphrec-progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
