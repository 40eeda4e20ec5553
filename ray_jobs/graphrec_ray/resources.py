"""The CPUs and GPUs that each trial or worker asks for, and how many of those fit the cluster."""

import os
import sys
from dataclasses import dataclass
from math import floor, inf
from pathlib import Path

import ray

from graphrec.errors import GraphrecError
from graphrec_ray.ray_internals import autoscaler_nodes

# A step at the default batch size leaves most of a GPU idle, so up to four trials share one.
_GPU_SHARES = (0.25, 0.5, 1.0)

Node = dict[str, float]


@dataclass(frozen=True)
class Resources:
    """The CPUs and GPUs of one trial or worker. With a fraction of a GPU, several share one."""

    cpus: int = 1
    gpus: float = 0

    @classmethod
    def for_cluster(
        cls, cpus: int = 1, gpus: float | None = None, device: str = "auto"
    ) -> "Resources":
        """Choose a share of a GPU if `gpus` is None, and check the request against the cluster.

        A request that fits on no running node, and on none that the autoscaler may add, is an
        error, because Ray would wait for it forever.
        """
        if device.startswith("cuda:"):
            raise GraphrecError("Ray picks each trial's GPU; limit them with CUDA_VISIBLE_DEVICES")
        nodes = _live_nodes() + (possible := autoscaler_nodes())
        with_gpus = [node for node in nodes if node.get("GPU") and node.get("CPU", 0) >= cpus]
        if gpus is None and (device == "cpu" or not with_gpus):
            gpus = 1 if device.startswith("cuda") else 0
        elif gpus is None:
            each = min(node["GPU"] / (node["CPU"] // cpus) for node in with_gpus)
            gpus = next((share for share in _GPU_SHARES if share >= each), 1)
        wanted = cls(cpus, gpus)
        if cpus < 1 or not (gpus == 0 or 0.01 <= gpus <= 1 or (gpus > 1 and gpus % 1 == 0)):
            raise GraphrecError(f"cannot ask for {wanted}: take 0, 0.01 to 1, or whole GPUs")
        if device.startswith("cuda") and not gpus:
            raise GraphrecError(f"the device {device} needs --gpus-per-trial above 0")
        if not any(map(wanted.fitting_on, nodes)):
            has = _listing(_live_nodes())
            has += f"; its autoscaler can add {_listing(possible)}" if possible else ""
            raise GraphrecError(f"a trial needs {wanted} on one node, but the cluster has {has}")
        return wanted

    def __str__(self) -> str:
        return f"{self.cpus:g} CPU and {self.gpus:g} GPU"

    def fitting_on(self, node: Node) -> int:
        """Count the requests of this size that fit on one node."""
        gpus = node.get("GPU", 0)
        by_gpu = gpus * floor(1 / self.gpus) if 0 < self.gpus < 1 else gpus // (self.gpus or 1)
        return int(min(node.get("CPU", 0) // self.cpus, by_gpu if self.gpus else inf))

    def room(self) -> int:
        """Count the requests that can run at once, without limit if the autoscaler can add some."""
        if any(map(self.fitting_on, autoscaler_nodes())):
            return sys.maxsize
        return sum(map(self.fitting_on, _live_nodes()))

    def slots(self) -> int:
        """Count the requests that fit on the running nodes and one node of each autoscaler type."""
        return sum(map(self.fitting_on, _live_nodes() + autoscaler_nodes()))


def prepare_worker(folder: Path) -> None:
    """Limit a worker's numba threads, and move it to the driver's working directory, `folder`.

    Relative paths then mean what they do on the driver.
    """
    # Ray limits the threads of OpenMP alone.
    os.environ.setdefault("NUMBA_NUM_THREADS", os.environ.get("OMP_NUM_THREADS", "1"))
    if folder.is_dir():
        os.chdir(folder)


def _live_nodes() -> list[Node]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _listing(nodes: list[Node]) -> str:
    kinds = [f"{node.get('CPU', 0):g} CPU and {node.get('GPU', 0):g} GPU" for node in nodes]
    return ", ".join(f"{kinds.count(kind)} × ({kind})" for kind in dict.fromkeys(kinds))
