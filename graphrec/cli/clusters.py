"""Turning --address and related flags into ways to run work on a Ray cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from graphrec.errors import GraphrecError

if TYPE_CHECKING:
    from graphrec.tasks import TaskRunner
    from graphrec_ray import Workers


@contextmanager
def task_runner_at(address: str | None, gpus: float | None, device: str) -> Iterator["TaskRunner"]:
    """Yield a task runner: a serial one without an `address`, or else one that uses Ray."""
    if address is None:
        from graphrec.tasks import run_serially

        if gpus is not None:
            raise GraphrecError("--gpus-per-trial needs --address; `local` starts Ray here")
        yield run_serially
        return
    from graphrec_ray import OverRay, connect
    from graphrec_ray.resources import Resources

    with connect(address):
        yield OverRay(Resources.for_cluster(gpus=gpus, device=device))


@contextmanager
def workers_at(address: str | None, count: int | None, device: str) -> Iterator["Workers | None"]:
    """Yield `count` Ray workers for data-parallel training, or None if there is no count."""
    if count is None:
        if address is not None:
            raise GraphrecError("--address needs --workers, the number that share each step")
        yield None
        return
    from graphrec_ray import Workers, connect
    from graphrec_ray.resources import Resources

    with connect(address):
        default = Resources.for_cluster(device=device)
        yield Workers(count, Resources(default.cpus, 1 if default.gpus else 0))
