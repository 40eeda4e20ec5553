"""What RecBole 1.2.1 needs to run on numpy 2, pandas 3, and current scipy and torch."""

import os
import sys
import warnings
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset


@cache
def patch() -> None:
    """Apply the patches. Call this before RecBole's `Config` or `run_recbole`.

    Code outside RecBole sees no change, except that some old numpy and scipy names exist again.
    """
    for alias, kind in (("float_", np.float64), ("complex_", np.complex128), ("unicode_", np.str_)):
        setattr(np, alias, kind)
    if not hasattr(scipy.sparse.dok_matrix, "_update"):
        scipy.sparse.dok_matrix._update = lambda matrix, entries: matrix._dict.update(entries)
    _when_recbole_calls(torch, "load", _load_pickles)
    _when_recbole_calls(pd, "read_csv", _read_empty_sequences)
    _when_recbole_calls(pd.Series, "agg", _measure_each_or_join_all)
    warnings.filterwarnings("ignore", category=pd.errors.ChainedAssignmentError, module="recbole")
    Dataset._fill_nan = _filling(Dataset._fill_nan)
    Config._init_device = _keeping_visible_devices(Config._init_device)


def _when_recbole_calls(owner: Any, name: str, substitute: Callable[..., Any]) -> None:
    """Patch `owner.name`, so that only RecBole's calls go to `substitute(original, ...)`."""
    original = getattr(owner, name)

    @wraps(original)
    def dispatch(*arguments: Any, **options: Any) -> Any:
        if sys._getframe(1).f_globals.get("__name__", "").startswith("recbole."):
            return substitute(original, *arguments, **options)
        return original(*arguments, **options)

    setattr(owner, name, dispatch)


def _load_pickles(load: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Let `torch.load` unpickle objects, as RecBole's checkpoints hold its config and classes."""
    return load(*arguments, **{"weights_only": False} | options)


def _read_empty_sequences(read: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Read the empty cells of "*_seq" columns as empty strings, and not as NaN."""
    table = read(*arguments, **options)
    return table.fillna({name: "" for name in table if str(name).endswith("_seq")})


def _measure_each_or_join_all(_: Any, sequences: Any, function: Callable[[Any], Any]) -> Any:
    """Replace `Series.agg`: RecBole means `len` for each sequence, `np.concatenate` for all."""
    return sequences.map(len) if function is len else function(sequences.to_list())


def _filling(fill_sequences: Callable[[Any], None]) -> Callable[[Any], None]:
    """Wrap `Dataset._fill_nan`, whose filling of tokens and floats is lost on a copy."""

    def fill(dataset: Any) -> None:
        for table in (getattr(dataset, name) for name in dataset.feat_name_list):
            for field in table:
                if (kind := dataset.field2type[field].value) in ("token", "float"):
                    filler = table[field].mean() if kind == "float" else 0
                    table[field] = table[field].fillna(filler)
        fill_sequences(dataset)

    return fill


def _keeping_visible_devices(pick_device: Callable[[Any], None]) -> Callable[[Any], None]:
    """Wrap `Config._init_device`, so that it respects CUDA_VISIBLE_DEVICES.

    RecBole's default `gpu_id` would overwrite the GPUs that Ray or a scheduler gave this process.
    """

    def pick(config: Any) -> None:
        if "gpu_id" not in config.external_config_dict and "CUDA_VISIBLE_DEVICES" in os.environ:
            config["gpu_id"] = os.environ["CUDA_VISIBLE_DEVICES"]
        pick_device(config)

    return pick
