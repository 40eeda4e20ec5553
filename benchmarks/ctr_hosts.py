"""Each CTR host's own model and trainer, behind one interface, with a plain table or with ours."""

import contextlib
import io
import logging
import sys
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from harness import padded_histories

from graphrec.data.ragged import Ragged
from graphrec.data.sampling.examples import Examples
from graphrec.data.splits import split

DIM, HIDDEN, ATTENTION, BATCH = 32, [200, 80], [36], 1024


@dataclass
class Task:
    """Rows with items counted from 1. An item that training lacks has the last index."""

    log: object
    history: int
    most_events: int | None = None  # a host holds all its rows, padded

    @cached_property
    def parts(self):
        return split(self.log, "last")

    @property
    def size(self) -> int:
        return len(self.parts.train.items) + 2

    @property
    def sequences(self) -> Ragged:
        sequences = self.parts.train.sequences
        return Ragged(sequences.values + 1, sequences.offsets)

    def training(self, seed: int) -> dict[str, np.ndarray]:
        """Each event that has a history, and one negative."""
        log, rng = self.parts.train, np.random.default_rng(seed)
        events = Examples.for_training(log)
        if self.most_events:
            events = events[rng.permutation(len(events))[: self.most_events]]
        return self.rows(events[events.depths > 0].with_negatives(log, 1, rng))

    def held_out(self, part: str) -> dict[str, np.ndarray]:
        return self.rows(getattr(self.parts, part).pairs.examples)

    def rows(self, examples: Examples) -> dict[str, np.ndarray]:
        histories, items = padded_histories(examples, self.history), examples.candidates.ravel()
        return {
            "item": np.where(items < 0, self.size - 1, items + 1),
            "hist_item": histories,
            "length": (histories > 0).sum(1),
            "label": examples.labels().ravel(),
        }


@contextlib.contextmanager
def quiet():
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


class Rechub:
    PENALTIES = (1e-5, 1e-6, 1e-4)  # weight decay, its default first
    has_one_output = True

    def __init__(self, task: Task, embedding: str | None, seed: int, rate: float, l2: float):
        from torch_rechub.basic.features import SequenceFeature, SparseFeature
        from torch_rechub.trainers import CTRTrainer

        from graphrec_plugins.hosts.rechub import attach

        torch.manual_seed(seed)
        model = self.build(
            [SparseFeature("length", task.history + 1, DIM)],
            lambda pooling: [SequenceFeature("hist_item", task.size, DIM, pooling, "item", 0)],
            [SparseFeature("item", task.size, DIM, padding_idx=0)],
        )
        settings = {"lr": rate, "weight_decay": l2}
        self.trainer = CTRTrainer(model, optimizer_params=settings, loss_mode=self.has_one_output)
        if embedding:
            attach(self.trainer, "item", task.sequences, embedding, seed=seed)
        self.batches = self.loader(task.training(seed), shuffle=True)

    def build(self, spare: list, history, item: list):
        """Its DIN and DIEN need one feature besides the history and the item."""
        from torch_rechub.models.ranking import DIN

        return DIN(spare, history("concat"), item, {"dims": HIDDEN}, {"dims": ATTENTION})

    def loader(self, rows: dict, shuffle: bool = False):
        from torch_rechub.utils.data import TorchDataset

        features = {name: rows[name] for name in ("item", "hist_item", "length")}
        return torch.utils.data.DataLoader(TorchDataset(features, rows["label"]), BATCH, shuffle)

    def epoch(self, steps: int | None = None) -> None:
        self.trainer.train_one_epoch(islice(self.batches, steps))

    def predict(self, rows: dict) -> np.ndarray:
        return np.array(self.trainer.predict(self.trainer.model, self.loader(rows)))


class RechubDeepFM(Rechub):
    def build(self, spare: list, history, item: list):
        from torch_rechub.models.ranking import DeepFM

        return DeepFM(history("mean") + item, history("mean") + item, {"dims": HIDDEN})


class RechubWideDeep(Rechub):
    def build(self, spare: list, history, item: list):
        from torch_rechub.models.ranking import WideDeep

        return WideDeep(history("mean") + item, history("mean") + item, {"dims": HIDDEN})


class RechubDIEN(Rechub):
    has_one_output = False

    def build(self, spare: list, history, item: list):
        """For timing: the history stands in for its own negatives."""
        from torch_rechub.models.ranking import DIEN

        return DIEN(spare, history("concat"), history("concat"), item, {"dims": HIDDEN})


class DeepCTR:
    PENALTIES = (1e-6, 1e-3, 1e-2)  # l2_reg_embedding, beside a summed loss

    def __init__(self, task: Task, embedding: str | None, seed: int, rate: float, l2: float):
        from graphrec_plugins.hosts.deepctr import attach, skip_version_check

        skip_version_check()
        from deepctr_torch.inputs import SparseFeat, VarLenSparseFeat

        history = SparseFeat("hist_item", task.size, DIM, embedding_name="item")
        columns = [
            SparseFeat("item", task.size, DIM),
            VarLenSparseFeat(history, task.history, length_name="length"),
        ]
        self.model = self.build(columns, dnn_hidden_units=HIDDEN, l2_reg_embedding=l2, seed=seed)
        self.model.compile(torch.optim.Adam(self.model.parameters(), rate), "binary_crossentropy")
        if embedding:
            attach(self.model, "item", task.sequences, embedding, padding_idx=0, seed=seed)
        self.rows = task.training(seed)

    def build(self, columns: list, **settings):
        from deepctr_torch.models import DIN

        return DIN(columns, ["item"], att_hidden_size=ATTENTION, **settings)

    def epoch(self, steps: int | None = None) -> None:
        rows = self.rows
        if steps:
            picked = np.random.default_rng().integers(len(rows["label"]), size=steps * BATCH)
            rows = {name: column[picked] for name, column in rows.items()}
        self.model.fit(rows, rows["label"], BATCH, verbose=0)

    def predict(self, rows: dict) -> np.ndarray:
        return self.model.predict(rows, BATCH).ravel()


class DeepCTRDeepFM(DeepCTR):
    def build(self, columns: list, **settings):
        from deepctr_torch.models import DeepFM

        return DeepFM(columns, columns, **settings)


class DeepCTRWideDeep(DeepCTR):
    def build(self, columns: list, **settings):
        from deepctr_torch.models import WDL

        return WDL(columns, columns, **settings)


class DeepCTRDIEN(DeepCTR):
    def build(self, columns: list, **settings):
        """Without the auxiliary loss, which only makes it faster."""
        from deepctr_torch.models import DIEN

        return DIEN(columns, ["item"], "AUGRU", att_hidden_units=ATTENTION, **settings)


class FuxiCTR:
    PENALTIES = (0, 1e-6, 1e-5)  # embedding_regularizer

    def __init__(self, task: Task, embedding: str | None, seed: int, rate: float, l2: float):
        sys.path.append(str(Path(__file__).parent.parent / "examples" / "hosts"))
        from fuxictr_din import DIN, feature_map_of

        from graphrec_plugins.hosts.fuxictr import attach

        torch.manual_seed(seed)
        self.features = feature_map_of(task.size, task.history)
        self.model = DIN(self.features, DIM, HIDDEN, ATTENTION, rate, embedding_regularizer=l2)
        if embedding:
            attach(self.model, "item", task.sequences, embedding, seed=seed)
        # What its `fit` sets up, but with no validation, which the benchmark does for every host.
        vars(self.model).update(
            _max_gradient_norm=10, _total_steps=0, _eval_steps=10**9, _stop_training=False
        )
        self.batches = self.loader(task.training(seed), shuffle=True)

    def loader(self, rows: dict, shuffle: bool = False):
        from fuxictr.pytorch.dataloaders.npz_dataloader import NpzDataLoader

        np.savez("rows.npz", **rows)
        return NpzDataLoader(self.features, "rows.npz", BATCH, shuffle, num_workers=0)

    def epoch(self, steps: int | None = None) -> None:
        self.model.train_epoch(islice(self.batches, steps))

    def predict(self, rows: dict) -> np.ndarray:
        return self.model.predict(self.loader(rows))


class RecBole:
    """It is given the training events alone, and draws its own negatives."""

    PENALTIES = (0, 1e-6, 1e-5)  # weight decay

    def __init__(self, task: Task, embedding: str | None, seed: int, rate: float, l2: float):
        settings = {
            "embedding_size": DIM,
            "mlp_hidden_size": [80, 40],  # its attention has these layers too
            "learning_rate": rate,
            "weight_decay": l2,
            "eval_args": {"split": {"RS": [1, 0, 0]}, "order": "TO", "mode": "uni1"},
        }
        self.trainer, self.batches, *_ = recbole_run(
            task.parts.train,
            "DIN",
            embedding,
            seed,
            task.history,
            settings,
            spare_item=task.size - 1,
        )
        tokens = self.batches.dataset.field2token_id["item_id"]
        self.indices = np.array([0, *(tokens[str(item)] for item in range(1, task.size))])

    def epoch(self, steps: int | None = None) -> None:
        self.trainer._train_epoch(islice(self.batches, steps), 0)

    @torch.no_grad()
    def predict(self, rows: dict) -> np.ndarray:
        columns = {
            "item_id": self.indices[rows["item"]],
            "item_id_list": self.indices[rows["hist_item"]],
            "item_length": rows["length"],
            "user_id": 0 * rows["length"],  # its DIN does not use the user
        }
        blocks = zip(*(torch.tensor(each).split(BATCH) for each in columns.values()), strict=True)
        model = self.trainer.model.eval()
        return torch.cat(
            [model.predict(dict(zip(columns, b, strict=True))) for b in blocks]
        ).numpy()


def recbole_run(log, model, embedding, seed, history, settings, spare_item=None):
    """Its trainer and its three loaders. Files go to the working folder."""
    from graphrec_plugins.hosts.recbole import patch, register

    patch()
    register()
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.utils import get_model, get_trainer, init_seed

    sequences = log.sequences
    rows = np.c_[sequences.owners(), sequences.values + 1, sequences.positions()]
    if spare_item:  # a user of one event gives it an index, and no training row
        rows = np.r_[rows, [[len(sequences), spare_item, 0]]]
    Path("log").mkdir(exist_ok=True)
    header = "user_id:token\titem_id:token\ttimestamp:float"
    np.savetxt("log/log.inter", rows, "%d", "\t", header=header, comments="")
    shared = {
        "data_path": ".",
        "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
        "MAX_ITEM_LIST_LENGTH": history,
        "train_batch_size": BATCH,
        "gpu_id": "",
        "seed": seed,
        "graphrec": {"embedding": embedding},
    }
    name = "Res" * bool(embedding) + model
    logging.getLogger().setLevel(logging.ERROR)
    config = Config(name, "log", config_dict=shared | settings)
    init_seed(seed, reproducibility=False)
    loaders = data_preparation(config, create_dataset(config))
    network = get_model(name)(config, loaders[0].dataset)
    return get_trainer(config["MODEL_TYPE"], name)(config, network), *loaders


HOSTS = {
    "torch-rechub DIN": Rechub,
    "DeepCTR-Torch DIN": DeepCTR,
    "DeepCTR-Torch DeepFM": DeepCTRDeepFM,
    "FuxiCTR DIN": FuxiCTR,
    "RecBole DIN": RecBole,
}
