"""Joining a Ray cluster, or starting a private one on this machine."""

import logging
import os
import secrets
import site
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray

from graphrec.errors import GraphrecError
from graphrec_ray.ray_internals import BOOTSTRAP_FILE, LOCAL_SWITCHES, keep_to_loopback

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_PRIVATE = LOCAL_SWITCHES | {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # one a process, as Ray keeps the first that it sees
}


@contextmanager
def connect(address: str | None = None, **resources: Any) -> Iterator[None]:
    """Join the cluster at `address`, or start a private one with `ray.init`'s `resources`.

    A private cluster listens on loopback only, asks for a token, contacts nothing and reports no
    usage. It ends with the block. If Ray is connected already, that connection is used and kept.
    """
    if ray.is_initialized():
        yield
        return
    with ExitStack() as cleanup:
        if address is None or address == "local":
            _start(cleanup, resources)
        else:
            _join(cleanup, address)
        yield


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the length of a block, and then restore them."""
    former = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(former)


def _start(cleanup: ExitStack, resources: Mapping[str, Any]) -> None:
    """Start a private cluster on this machine, and register its shutdown with `cleanup`."""
    # A head node asks three clouds' metadata services where it runs, unless it finds this file
    # in its home folder. So it is given a home of its own, and only workers get the user's.
    home = Path(cleanup.enter_context(TemporaryDirectory(prefix="graphrec-ray-")))
    (home / BOOTSTRAP_FILE).write_text("{}")
    for_head = {"HOME": str(home), "USERPROFILE": str(home), "PYTHONUSERBASE": site.getuserbase()}
    for_workers = {name: os.environ[name] for name in for_head if name in os.environ}

    cleanup.enter_context(environment(_PRIVATE))
    keep_to_loopback(cleanup)
    cleanup.callback(ray.shutdown)
    with environment(for_head):
        runtime = {"env_vars": for_workers}
        ray.init("local", include_dashboard=False, runtime_env=runtime, **_QUIET, **resources)


def _join(cleanup: ExitStack, address: str) -> None:
    if "://" in address:
        raise GraphrecError(
            f"--address takes auto or the head's HOST:PORT; to reach {address}, "
            "run the command through `ray job submit` with --address auto"
        )
    cleanup.callback(ray.shutdown)
    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        ray.init(address, **_QUIET)
    except (OSError, ValueError, OverflowError, ray.exceptions.RayError) as error:
        cause = " ".join(str(error).split())[:300]
        raise GraphrecError(f"cannot join a Ray cluster at {address!r}: {cause}") from None
