"""Every use of a private or undocumented part of Ray.

Any release may change these, so pyproject.toml gives Ray an upper bound. Before raising it, check
each of them and run tests/ray_jobs.

- The environment variables in `LOCAL_SWITCHES`, with `ray_constants.ENABLE_RAY_CLUSTER`, keep a
  local cluster on loopback and run its workers at normal priority.
- `QUIET_TUNE` stops Tune from printing to stdout, which it does at any verbosity.
- `BOOTSTRAP_FILE`, if it is in a head node's home folder, stops the node from asking three clouds'
  metadata services where it runs.
- `state.get_cluster_config` lists the node types that the autoscaler may add, so that a request
  that no node could ever meet is refused and does not hang.
- `get_node_ip_address` gives the address that Ray listens on, which torch.distributed then uses.
- `DataParallelTrainer`, a developer API, starts Ray Train's workers and leaves the process group to
  us. The public `TorchTrainer` would set up one that listens on every address.
- `replay_trial` gives a scheduler the results of a trial from before a resumed search. It relies on
  ASHA reading only a trial's `trial_id`, and never using the controller.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

from ray._private import ray_constants, state
from ray.util import get_node_ip_address as get_node_ip_address

BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"
QUIET_TUNE = {"RAY_AIR_NEW_OUTPUT": "0"}
LOCAL_SWITCHES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, every listener then binds loopback
    "RAY_worker_niceness": "0",  # at Ray's 15, any busy process starves the trials
}


def keep_to_loopback(cleanup: ExitStack) -> None:
    """Turn off this process's copy of the cluster switch, which Ray read when it was imported."""
    cleanup.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
    ray_constants.ENABLE_RAY_CLUSTER = False


def autoscaler_nodes() -> list[dict[str, float]]:
    """Return the resources of each type of node that the autoscaler may start."""
    config = state.state.get_cluster_config()
    groups = config.node_group_configs if config else ()
    return [dict(group.resources) for group in groups if group.max_count]


def fit_data_parallel(work: Any, job: dict[str, Any], scaling: Any, run: Any) -> None:
    """Call `work(job)` on each of Ray Train's workers, given a `ScalingConfig` and `RunConfig`."""
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    DataParallelTrainer(work, train_loop_config=job, scaling_config=scaling, run_config=run).fit()


def replay_trial(scheduler: Any, name: str, results: Iterable[dict[str, float]]) -> None:
    """Give an ASHA scheduler the `results` of a trial that Tune is not running."""
    scheduler.on_trial_add(None, trial := SimpleNamespace(trial_id=name))
    for result in results:
        scheduler.on_trial_result(None, trial, result)
