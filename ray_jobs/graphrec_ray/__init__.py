"""Running graphrec on Ray: hyperparameter searches, parallel tasks and distributed training."""

from typing import TYPE_CHECKING, Any

from graphrec.errors import needs_extra

with needs_extra("tune"):
    import ray  # noqa: F401

from graphrec_ray.cluster import connect
from graphrec_ray.fan_out import OverRay

if TYPE_CHECKING:
    from graphrec_ray.search import tune
    from graphrec_ray.trial import trainable
    from graphrec_ray.workers import Workers

__all__ = ["OverRay", "Workers", "connect", "trainable", "tune"]


def __getattr__(name: str) -> Any:
    """Import on first use, since every worker imports this package and few need Tune or Optuna."""
    from importlib import import_module

    if name not in (modules := {"Workers": "workers", "trainable": "trial", "tune": "search"}):
        raise AttributeError(f"module 'graphrec_ray' has no attribute {name!r}")
    return getattr(import_module(f"graphrec_ray.{modules[name]}"), name)
