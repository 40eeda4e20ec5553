"""Adapters for other platforms, one module each. Importing one changes nothing in its host."""

from importlib.util import find_spec


def require(module: str, install: str) -> None:
    """Without importing it, since DeepCTR-Torch goes online when it is imported."""
    if find_spec(module) is None:
        raise ModuleNotFoundError(f"{module} is not installed; run: {install}", name=module)
