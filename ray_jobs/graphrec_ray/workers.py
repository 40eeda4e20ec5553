"""One model trained by several workers at once, on Ray Train."""

import ipaddress
import logging
import os
import pickle
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ray.util.queue import Queue

from graphrec.errors import GraphrecError
from graphrec_ray.ray_internals import fit_data_parallel, get_node_ip_address
from graphrec_ray.resources import Resources, prepare_worker
from graphrec_ray.sharing import Shared

_PATIENCE = timedelta(hours=2)  # for a slower worker to build its graph


@dataclass(frozen=True)
class Workers:
    """Data-parallel training on `count` Ray workers, which are spread over the cluster's nodes.

    Pass it as `graphrec.train(log, workers=Workers(2))`. Calling it runs `work` on every worker,
    inside one torch.distributed process group, and returns the result of rank 0.
    """

    count: int
    resources: Resources = field(default_factory=Resources.for_cluster)

    def __call__(self, work: Callable[[], Any]) -> Any:
        from ray.train import RunConfig, ScalingConfig, TrainingFailedError

        each = self.resources
        if each.gpus not in (0, 1):
            raise GraphrecError("each worker takes one whole GPU, or none")
        if not 1 <= self.count <= (room := each.room()):
            raise GraphrecError(
                f"the cluster has room for {room} workers with {each}, not {self.count}"
            )
        wanted = {"CPU": each.cpus} | ({"GPU": 1} if each.gpus else {})
        scaling = ScalingConfig(
            num_workers=self.count,
            use_gpu=bool(each.gpus),
            resources_per_worker=wanted,
            placement_strategy="SPREAD",
        )
        outcome = Queue(actor_options={"num_cpus": 0})
        job = {"work": Shared(work), "outcome": outcome, "folder": Path.cwd(), "gpu": each.gpus > 0}
        logging.getLogger("ray.train").setLevel(logging.ERROR)
        try:
            with TemporaryDirectory(prefix="graphrec-train-") as scratch:
                fit_data_parallel(_work, job, scaling, RunConfig(storage_path=scratch))
            result = pickle.loads(outcome.get())
        except TrainingFailedError as error:
            cause = str(error).strip().splitlines()[-1][:200]
            raise GraphrecError(
                f"a worker failed ({cause}); --resume goes on from a checkpoint"
            ) from None
        finally:
            outcome.shutdown()
        if isinstance(result, GraphrecError):
            raise result
        return result


def _work(job: dict[str, Any]) -> None:
    """Run the job on one worker. Rank 0 sends back the result, or the `GraphrecError` raised."""
    prepare_worker(job["folder"])
    from torch import distributed

    rank = _join_group(job["gpu"])
    try:
        result = job["work"].value()
    except GraphrecError as error:  # every worker raises it at the same step
        result = error
    distributed.destroy_process_group()
    if rank == 0:
        job["outcome"].put(pickle.dumps(result))


def _join_group(on_gpus: bool) -> int:
    """Join the workers' torch.distributed process group, and return this worker's rank.

    The group listens only on the address that Ray uses. Ray Train's own would listen on them all.
    """
    from ray.train import get_context
    from ray.train.collective import broadcast_from_rank_zero
    from torch import distributed

    rank, size = get_context().get_world_rank(), get_context().get_world_size()
    host, descriptor, port = get_node_ip_address(), None, 0
    if ipaddress.ip_address(host).is_loopback:
        for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
            os.environ[name] = "lo0" if sys.platform == "darwin" else "lo"
    if rank == 0:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, 0), family=family)
        port, descriptor = listener.getsockname()[1], listener.detach()
    host, port = broadcast_from_rank_zero((host, port))
    store = distributed.TCPStore(host, port, size, rank == 0, master_listen_fd=descriptor)
    backend = "cpu:gloo,cuda:nccl" if on_gpus else "gloo"
    distributed.init_process_group(
        backend, store=store, rank=rank, world_size=size, timeout=_PATIENCE
    )
    return rank
