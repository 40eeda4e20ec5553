"""DeepCTR-Torch: any of its models, such as DIN and DeepFM."""

import sys
from types import ModuleType
from typing import Any

import graphrec
from graphrec.errors import unknown
from graphrec.integration.attached import AttachedEmbedding
from graphrec_plugins.hosts import require

require("deepctr_torch", "pip install deepctr-torch")


def attach(
    model: Any, feature: str, sequences: Any, embedding: str | None = None, **options: Any
) -> AttachedEmbedding:
    """Replace a feature's table, before or after `compile`. The options are `graphrec.attach`'s.

    The one weight that the linear part has for each item stays as it is.
    """
    columns = [each for each in model.dnn_feature_columns if hasattr(each, "embedding_name")]
    tables = {name: name for name in model.embedding_dict}
    tables |= {each.name: each.embedding_name for each in columns}
    if feature not in tables:
        raise unknown("feature", feature, tables)
    name = tables[feature]
    replaced = model.embedding_dict[name]
    masks_zero = any(
        each.embedding_name == name and getattr(each, "length_name", "") is None for each in columns
    )
    defaults: dict[str, Any] = {"reduction": "sum", "padding_idx": 0 if masks_zero else None}
    path = f"embedding_dict.{name}"
    table = graphrec.attach(model, path, sequences, embedding, **defaults | options)
    if hasattr(model, "optim"):
        table.spare_from_decay(model.optim)
    for weights, _, _ in model.regularization_weight:
        weights[:] = [each for each in weights if each is not replaced.weight]
    return table


def skip_version_check() -> None:
    """Call this before importing `deepctr_torch`, which otherwise asks PyPI for its version."""
    stub = ModuleType("deepctr_torch.utils")
    vars(stub)["check_version"] = lambda version: None
    sys.modules.setdefault(stub.__name__, stub)
