"""What workers share, so that nothing is read or built twice."""

import pickle
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property
from typing import Any

import ray
from ray import cloudpickle
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

LEASE_SECONDS = 10.0


class Shared:
    """A value in the object store. Its reader gets a copy, as Ray's own views are read-only."""

    def __init__(self, value: Any) -> None:
        self.reference = ray.put(cloudpickle.dumps(value))

    @cached_property
    def value(self) -> Any:
        return pickle.loads(ray.get(self.reference))


class SharedCache:
    """A cluster-wide cache: `cache(key, build)` calls `build` once for each key.

    The first worker to ask builds the value with its own resources, while the others wait. It
    renews a lease as it works, so that another worker takes over if it dies.
    """

    def __init__(self) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor_class = ray.remote(_Keeper).options(num_cpus=0, scheduling_strategy=here)
        self.keeper: Any = actor_class.remote()

    def __call__(self, key: str, build: Callable[[], Any]) -> Any:
        while (found := ray.get(self.keeper.claim.remote(key, LEASE_SECONDS))) is False:
            time.sleep(0.05)
        if found is not True:
            return pickle.loads(found)
        with ThreadPoolExecutor(1) as thread:
            building = thread.submit(build)
            while wait([building], LEASE_SECONDS / 5).not_done:
                self.keeper.lease.remote(key, LEASE_SECONDS)
        if building.exception():
            self.keeper.lease.remote(key, 0)
        else:
            ray.get(self.keeper.put.remote(key, pickle.dumps(building.result())))
        return building.result()


class _Keeper:
    """The Ray actor that holds the values and leases of a `SharedCache`."""

    def __init__(self) -> None:
        self.built: dict[str, Any] = {}
        self.leases: dict[str, float] = {}

    def claim(self, key: str, seconds: float) -> bytes | bool:
        """Return the pickled value, or else True if the caller gets the lease to build it."""
        if key in self.built:
            return ray.get(self.built[key])
        if is_free := self.leases.get(key, 0) <= time.monotonic():
            self.lease(key, seconds)
        return is_free

    def lease(self, key: str, seconds: float) -> None:
        self.leases[key] = time.monotonic() + seconds

    def put(self, key: str, value: bytes) -> None:
        self.built[key] = ray.put(value)  # the store spills to disk, and this process would not
