"""Running independent tasks in parallel on a Ray cluster."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray

from graphrec.errors import GraphrecError
from graphrec_ray.resources import Resources, prepare_worker
from graphrec_ray.sharing import Shared

RETRIES = 2


@dataclass(frozen=True)
class OverRay:
    """Runs tasks on Ray workers. Pass it as `spread` to `graphrec.compare` or `recommend_all`.

    Calling it yields `(task, work(shared, task))` for each task: in the order of `tasks` if
    `ordered`, and otherwise as they finish. A task whose worker dies is run again.
    """

    resources: Resources = field(default_factory=Resources.for_cluster)

    def __call__(
        self, work: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any], *, ordered: bool
    ) -> Iterator[tuple[Any, Any]]:
        job = Shared((work, shared, tasks))
        actor_class = ray.remote(_Worker).options(
            num_cpus=self.resources.cpus,
            num_gpus=self.resources.gpus,
            max_restarts=RETRIES,
            max_task_retries=RETRIES,
        )
        workers: list[Any] = [
            actor_class.remote(Path.cwd()) for _ in range(min(len(tasks), self.resources.slots()))
        ]
        try:
            for number, result in _dispatch(workers, job, len(tasks), ordered):
                yield tasks[number], pickle.loads(result)
        except ray.exceptions.RayTaskError as error:
            raise error.cause if isinstance(error.cause, GraphrecError) else error from None
        except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError):
            raise GraphrecError("a worker died again and again, perhaps out of memory") from None
        finally:
            for worker in workers if ray.is_initialized() else ():
                ray.kill(worker)


def _dispatch(
    workers: list[Any], job: Shared, count: int, ordered: bool
) -> Iterator[tuple[int, bytes]]:
    """Hand out `count` tasks, and yield each one's index with its pickled result.

    A worker gets tasks only once it has started, because on a busy cluster some may never start.
    """
    starting = {worker.start.remote(): worker for worker in workers}
    running: dict[Any, Any] = {}
    idle: list[Any] = []
    buffered, sent, yielded = {}, 0, 0
    while yielded < count:
        # Limit how far ahead tasks are sent, so that out-of-order results cannot pile up.
        while idle and sent < min(count, yielded + 2 * len(workers)):
            worker = idle.pop()
            running[worker.do.remote(job, sent)], sent = (sent, worker), sent + 1
        (done,), _ = ray.wait([*running, *starting])
        result = ray.get(done)
        if done in starting:
            idle.append(starting.pop(done))
            continue
        number, worker = running.pop(done)
        idle.append(worker)
        buffered[number if ordered else yielded] = number, result
        while yielded in buffered:
            yield buffered.pop(yielded)
            yielded += 1


class _Worker:
    def __init__(self, folder: Path) -> None:
        prepare_worker(folder)
        self.job: Shared | None = None

    def start(self) -> None: ...

    def do(self, job: Shared, number: int) -> bytes:
        self.job = self.job or job  # keep the first copy, which caches the unpickled value
        work, shared, tasks = self.job.value
        return pickle.dumps(work(shared, tasks[number]))
