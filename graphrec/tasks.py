"""The interface for running independent tasks, either in this process or on remote workers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol


class TaskRunner(Protocol):
    def __call__(
        self, work: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any], *, ordered: bool
    ) -> Iterator[tuple[Any, Any]]:
        """Yield `(task, work(shared, task))` for each task.

        Results come in the tasks' order if `ordered`, and otherwise as they finish. The arguments
        and the results must be picklable.
        """


def run_serially(
    work: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any], *, ordered: bool
) -> Iterator[tuple[Any, Any]]:
    return ((task, work(shared, task)) for task in tasks)
