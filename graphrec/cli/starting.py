"""A command that answers one question spends nearly all its time on imports."""

import sys
from importlib.abc import MetaPathFinder


class _Hiding(MetaPathFinder):
    def find_spec(self, name: str, *_: object) -> None:
        if name in ("pandas", "scipy.linalg"):
            raise ModuleNotFoundError(name=name)


def skip_probes() -> None:
    """pyarrow imports pandas, and numba scipy.linalg, only to see whether they are installed.

    Told that they are not, each still imports them later if it has a real use for them.
    """
    import pyarrow as pa
    from numba.core.registry import cpu_target

    sys.meta_path.insert(0, hiding := _Hiding())
    try:
        pa.array([])
        cpu_target.target_context.refresh()
    finally:
        sys.meta_path.remove(hiding)
