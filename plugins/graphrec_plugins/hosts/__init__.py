"""Adapters for other platforms, one module each. Importing one changes nothing in its host."""

from importlib.util import find_spec


def require(module: str, install: str) -> None:
    """Raise an error that names the `install` command if `module` is not installed.

    The module is not imported, because DeepCTR-Torch goes online when it is.
    """
    if find_spec(module) is None:
        raise ModuleNotFoundError(f"{module} is not installed; run: {install}", name=module)
