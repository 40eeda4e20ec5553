"""RecBole: its sequential models with a graphrec embedding, run by name."""

import sys
from functools import cache, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any

import numpy as np

import graphrec
from graphrec.data.ragged import Ragged
from graphrec.errors import GraphrecError
from graphrec.integration.attached import attached_in
from graphrec.models.resolve import configure, embedding_recipe
from graphrec_plugins.hosts import require

require(
    "recbole",
    "pip install --no-deps recbole==1.2.1 && pip install colorama colorlog pandas plotly psutil "
    "scikit-learn tabulate tensorboard texttable thop tqdm 'ray[tune]'",
)

from recbole.config import Config  # noqa: E402
from recbole.data.dataset import Dataset  # noqa: E402
from recbole.data.interaction import Interaction  # noqa: E402
from recbole.model.abstract_recommender import SequentialRecommender  # noqa: E402
from recbole.utils import get_model, get_trainer  # noqa: E402

from graphrec_plugins.hosts._recbole_patches import patch  # noqa: E402

__all__ = ["patch", "register", "training_sequences", "wrap"]

_FUSED = "embedding_layer.token_embedding_table.item.embedding"  # DIN's and DIEN's
_TABLES = ("item_embedding", "item_matrix", _FUSED)


def register(*models: str | type) -> None:
    """Register each model with RecBole as "Res" + its name; by default DIN, SASRec, GRU4Rec."""
    for model in models or ("DIN", "SASRec", "GRU4Rec"):
        wrap(model)


def wrap(model: str | type, path: str | None = None, name: str | None = None) -> type:
    """Register and return a subclass of a sequential model, with the table at `path` replaced.

    It has the model's own defaults, dataset and trainer. Our settings go under the key `graphrec`.
    """
    base: Any = get_model(model) if isinstance(model, str) else model
    if not issubclass(base, SequentialRecommender):
        raise GraphrecError(f"{base.__name__} is not a sequential model")
    _install_hooks()
    name = name or f"Res{base.__name__}"
    spec = ModuleSpec(f"recbole.model.sequential_recommender.{name.lower()}", None)
    module = module_from_spec(spec)
    attributes = {"__module__": module.__name__, "wrapped": base.__name__, "table_path": path}
    known = getattr(sys.modules.get(module.__name__), name, None)
    if known and known.__bases__ == (_WithGraph, base) and known.table_path == path:
        return known  # a second class of one name would keep the first from being pickled
    wrapped = type(name, (_WithGraph, base), attributes)
    setattr(module, name, wrapped)
    sys.modules[module.__name__] = module

    trainer = type(f"{name}Trainer", (_SparingTrainer, get_trainer(base.type, base.__name__)), {})
    setattr(import_module("recbole.trainer"), trainer.__name__, trainer)
    datasets = import_module("recbole.data.dataset")
    if own_dataset := getattr(datasets, f"{base.__name__}Dataset", None):
        setattr(datasets, f"{name}Dataset", own_dataset)
    return wrapped


def training_sequences(config: Any, dataset: Any) -> Ragged:
    """Rebuild each user's item sequence from RecBole's training split.

    RecBole has a row for each prefix of a sequence, so the sequence is the user's shortest history
    followed by each row's target. A data set that holds validation or test events is refused.
    """
    rows = dataset.inter_feat
    if not isinstance(rows, Interaction) or vars(dataset).get("has_held_out_events"):
        raise GraphrecError(
            "the graph would see held-out events; give the model train_data.dataset"
        )
    users, items = rows[dataset.uid_field].numpy(), rows[dataset.iid_field].numpy()
    lengths = rows[config["ITEM_LIST_LENGTH_FIELD"]].numpy()
    order = np.lexsort((lengths, users))
    _, firsts, counts = np.unique(users[order], return_index=True, return_counts=True)
    histories = rows[dataset.iid_field + config["LIST_SUFFIX"]].numpy()[order[firsts]]
    targets = Ragged.from_lengths(items[order], counts)
    if dataset.label_field in rows:
        targets = targets.where(rows[dataset.label_field].numpy()[order] > 0)
    sequences = Ragged.joined(Ragged.from_matrix(histories), targets)
    return sequences.where(sequences.values != 0)


class _WithGraph(SequentialRecommender):
    """A mixin that attaches a graphrec embedding once the RecBole model has been built."""

    table_path: str | None
    other_parameter_name: Any

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        modules = dict(self.named_modules())
        path = self.table_path or next(filter(modules.__contains__, _TABLES), None)
        if path is None:
            raise GraphrecError(f"name the item table, as in wrap({self.wrapped!r}, path=...)")
        start = 0
        if path == _FUSED:
            layer = self.embedding_layer
            field = layer.token_field_names["item"].index(self.ITEM_ID)
            start = int(layer.token_field_offsets["item"][field])
            # The state_dict has all of it, and loading a second copy would orphan the optimiser's.
            self.other_parameter_name = set(self.other_parameter_name) - {"embedding_layer"}
        settings = configure({"seed": config["seed"]}, config["graphrec"])
        reads_a_file = embedding_recipe(settings).files()
        graphrec.attach(
            self,
            path,
            training_sequences(config, dataset),
            padding_idx=0,
            rows=range(start, start + dataset.item_num),
            retrieves=path != _FUSED,
            ids=dataset.field2id_token[self.ITEM_ID] if reads_a_file else None,
            config=settings,
        )

    def calculate_loss(self, interaction: Any) -> Any:
        """Add each penalty as a separate loss term, so RecBole logs it and scales it under AMP."""
        losses = super().calculate_loss(interaction)
        penalties = [table.penalty() for table in attached_in(self)]
        return *(losses if isinstance(losses, tuple) else [losses]), *penalties


class _SparingTrainer:
    """A trainer mixin that keeps the optimiser's weight decay off the attached tables."""

    model: Any

    def _build_optimizer(self, **settings: Any) -> Any:
        optimiser = super()._build_optimizer(**settings)  # type: ignore[misc]
        for table in attached_in(self.model):
            table.spare_from_decay(optimiser)
        return optimiser


@cache
def _install_hooks() -> None:
    """Patch RecBole to give a wrapped model its base's defaults, and to mark held-out splits.

    RecBole picks defaults by a model's name, and its splits do not say which one is for training.
    """
    load_defaults, build = Config._load_internal_config_dict, Dataset.build

    @wraps(load_defaults)
    def load_wrapped_defaults(config: Any, name: str, model: type, dataset: str) -> None:
        load_defaults(config, getattr(model, "wrapped", name), model, dataset)

    @wraps(build)
    def build_and_mark(whole: Any) -> list[Any]:
        training, *held_out = splits = build(whole)
        for dataset in (whole, *splits):
            dataset.has_held_out_events = dataset is not training and any(map(len, held_out))
        return splits

    Config._load_internal_config_dict, Dataset.build = load_wrapped_defaults, build_and_mark
