"""Independent tasks, done here in turn or by someone else's workers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol


class TaskRunner(Protocol):
    def __call__(
        self, work: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any], *, ordered: bool
    ) -> Iterator[tuple[Any, Any]]:
        """Each task with `work(shared, task)`: in order, or else as each is ready. All pickle."""


def run_serially(
    work: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any], *, ordered: bool
) -> Iterator[tuple[Any, Any]]:
    return ((task, work(shared, task)) for task in tasks)
