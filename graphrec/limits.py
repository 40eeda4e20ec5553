"""Limits on the size of inputs, and a check that a job fits in this machine's memory."""

from contextlib import suppress
from pathlib import Path

from graphrec.errors import GraphrecError

MAX_EVENTS = 2_000_000_000  # indices are 32 bits wide; this also bounds users, items and a history
MAX_ID_BYTES = 4096
MAX_HISTORY = 10_000  # the most events of one history that a model reads
MAX_DIM = 8192

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory() -> int:
    """Return the most bytes this process could use: RAM and swap, or a lower cgroup or rlimit."""
    import psutil

    limits = [psutil.virtual_memory().total + psutil.swap_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no container, or one that says "max"
            limits.append(int(Path(path).read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def require_memory(needed: float, job: str, advice: str) -> None:
    """Raise if `needed` bytes exceed `memory()`. Estimate low, so that no job that fits fails."""
    if needed > (available := memory()):
        raise GraphrecError(
            f"{job} needs at least {needed / 2**30:,.1f} GiB of memory, "
            f"and there are {available / 2**30:,.1f}; {advice}"
        )
