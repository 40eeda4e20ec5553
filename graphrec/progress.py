"""Progress bars, drawn on stderr when a person is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress_bar(title: str, total: float | None) -> Iterator[Callable[[float, str], None]]:
    """Yields `show(completed, status)`. With no total the bar only pulses."""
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
        yield lambda completed, status: bar.update(task, completed=completed, status=status)
