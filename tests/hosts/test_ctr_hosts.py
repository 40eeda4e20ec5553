"""torch-rechub, DeepCTR-Torch and FuxiCTR, each through its own trainer."""

import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader

import graphrec
from graphrec import GraphrecError
from graphrec_plugins.hosts import deepctr, fuxictr, rechub

deepctr.skip_version_check()

DIM, RATE, L2, ROWS = 8, 0.1, 0.5, 64
FLAT = {"embedding.l2": 0.3, "embedding.l2_count": None, "embedding.frequent": None}


class Rechub:
    attach, scale, freeze = staticmethod(rechub.attach), 1, staticmethod(graphrec.freeze)

    def __init__(self, clicks, l2):
        from torch_rechub.basic.features import SequenceFeature, SparseFeature

        def history(name, pooling):
            return [SequenceFeature(name, clicks.SIZE, DIM, pooling, "item", padding_idx=0)]

        torch.manual_seed(0)
        item, length = SparseFeature("item", clicks.SIZE, DIM), SparseFeature("length", 11, DIM)
        self.target = self.build(
            [item],
            [length],
            history,
            optimizer_fn=torch.optim.SGD,
            optimizer_params={"lr": RATE, "weight_decay": l2},
            regularization_params={"embedding_l2": l2, "dense_l2": l2},
            scheduler_fn=torch.optim.lr_scheduler.StepLR,
            scheduler_params={"step_size": 1},
            n_epoch=1,
        )
        self.model = self.target.model

    def build(self, item, length, history, **settings):
        from torch_rechub.models.ranking import DIN
        from torch_rechub.trainers import CTRTrainer

        model = DIN(length, history("hist_item", "concat"), item, {"dims": [8]}, {"dims": [4]})
        return CTRTrainer(model, **settings)

    def loader(self, rows):
        from torch_rechub.utils.data import TorchDataset

        return DataLoader(TorchDataset(rows, rows["label"]), ROWS)

    def fit(self, rows):
        self.target.fit(self.loader(rows))
        return "model.pth"

    def predict(self, rows):
        return np.array(self.target.predict(self.model, self.loader(rows)))


class RechubDSSM(Rechub):
    def build(self, item, length, history, **settings):
        from torch_rechub.models.matching import DSSM
        from torch_rechub.trainers import MatchTrainer

        model = DSSM(length + history("hist_item", "mean"), item, {"dims": [8]}, {"dims": [8]})
        return MatchTrainer(model, **settings)


class RechubYoutubeDNN(Rechub):
    def build(self, item, length, history, **settings):
        from torch_rechub.models.matching import YoutubeDNN
        from torch_rechub.trainers import MatchTrainer

        user, negatives = length + history("hist_item", "mean"), history("hist_item", "concat")
        return MatchTrainer(YoutubeDNN(user, item, negatives, {"dims": [DIM]}), 2, **settings)


class DeepCTR:
    attach, scale, freeze = staticmethod(deepctr.attach), ROWS, staticmethod(graphrec.freeze)

    def __init__(self, clicks, l2):
        from deepctr_torch.inputs import SparseFeat, VarLenSparseFeat

        history = SparseFeat("hist_item", clicks.SIZE, DIM, embedding_name="item")
        columns = [
            SparseFeat("item", clicks.SIZE, DIM),
            SparseFeat("label", 2, DIM),
            VarLenSparseFeat(history, clicks.HISTORY, length_name=self.length),
        ]
        self.target = self.model = self.build(columns, dnn_hidden_units=(8,), l2_reg_embedding=l2)
        self.model.compile(torch.optim.SGD(self.model.parameters(), RATE), "binary_crossentropy")

    def fit(self, rows):
        self.model.fit(rows, rows["label"], ROWS, verbose=0, shuffle=False)
        torch.save(self.model.state_dict(), "model.pth")
        return "model.pth"

    def predict(self, rows):
        return self.model.predict(rows)


class DeepCTRDIN(DeepCTR):
    length = "length"

    def build(self, columns, **settings):
        from deepctr_torch.models import DIN

        return DIN(columns, ["item"], **settings)


class DeepCTRDeepFM(DeepCTR):
    length = None

    def build(self, columns, **settings):
        from deepctr_torch.models import DeepFM

        return DeepFM(columns, columns, **settings)


class FuxiCTR:
    attach, scale, freeze = staticmethod(fuxictr.attach), 1, staticmethod(fuxictr.freeze)

    def __init__(self, clicks, l2):
        from fuxictr_din import DIN, feature_map_of

        torch.manual_seed(0)
        self.features = feature_map_of(clicks.SIZE, clicks.HISTORY)
        self.model = DIN(self.features, DIM, embedding_regularizer=l2, net_regularizer=l2)
        self.model.compile("SGD", "binary_crossentropy", RATE)
        self.target = self.model

    def loader(self, rows):
        from fuxictr.pytorch.dataloaders.npz_dataloader import NpzDataLoader

        np.savez("rows.npz", **rows)
        return NpzDataLoader(self.features, "rows.npz", ROWS, num_workers=0)

    def fit(self, rows):
        self.model.fit(self.loader(rows), 1, self.loader(rows), max_gradient_norm=1e9)
        return self.model.checkpoint

    def predict(self, rows):
        return self.model.predict(self.loader(rows))


@pytest.fixture(params=[Rechub, RechubDSSM, RechubYoutubeDNN, DeepCTRDIN, DeepCTRDeepFM, FuxiCTR])
def kind(request):
    return request.param


@pytest.fixture
def batch(clicks):
    return {name: column[:ROWS] for name, column in clicks.training.items()}


def one_step(kind, clicks, batch, host_l2, our_l2):
    host, config = kind(clicks, host_l2), FLAT | {"embedding.l2": our_l2}
    table = kind.attach(host.target, "hist_item", clicks.sequences, padding_idx=0, config=config)
    before = copy.deepcopy(table.items)
    host.fit(batch)
    return host.model, before, table.items


def test_the_penalty_has_the_scale_of_the_hosts_loss(kind, clicks, batch):
    (_, before, free), (_, _, shrunk) = (one_step(kind, clicks, batch, 0, l2) for l2 in (0, 0.3))
    items = np.setdiff1d(np.r_[batch["item"], batch["hist_item"].ravel()], 0)
    pull = torch.zeros_like(before.residual)
    pull[items] = RATE * kind.scale * 0.3 * 2 * before.residual[items] / len(items)
    assert_close(free.residual - shrunk.residual, pull, atol=2e-7, rtol=0.01)
    assert_close(free.basis, shrunk.basis)
    assert not torch.equal(free.basis, before.basis)


def test_the_hosts_l2_reaches_its_own_parameters_and_not_ours(kind, clicks, batch):
    (model, _, free), (decayed, _, ours) = (
        one_step(kind, clicks, batch, l2, 0.3) for l2 in (0, L2)
    )
    assert_close(ours.state_dict(), free.state_dict(), atol=0, rtol=0)
    assert not all(map(torch.equal, model.parameters(), decayed.parameters()))


@pytest.mark.parametrize("embedding", ["res-attention", "item2vec", "node2vec"])
def test_a_checkpoint_reloads_and_freezes_into_the_plain_model(kind, embedding, clicks, batch):
    trained, reloaded, plain = (kind(clicks, 1e-5) for _ in range(3))
    kind.attach(trained.target, "item", clicks.sequences, embedding, padding_idx=0)
    checkpoint = trained.fit(batch)
    kind.attach(reloaded.model, "item", [], embedding, padding_idx=0)
    reloaded.model.load_state_dict(torch.load(checkpoint))
    plain.model.load_state_dict(kind.freeze(copy.deepcopy(trained.model)).state_dict())
    assert_close([each.predict(batch) for each in (reloaded, plain)], [trained.predict(batch)] * 2)


@pytest.mark.parametrize("kind", [Rechub, DeepCTRDeepFM, FuxiCTR])
def test_the_hosts_padding_is_found_and_a_wrong_feature_is_named(kind, clicks):
    host = kind(clicks, 0)
    with pytest.raises(GraphrecError, match="did you mean 'hist_item'"):
        kind.attach(host.target, "hist_items", clicks.sequences)
    assert kind.attach(host.target, "item", clicks.training["hist_item"]).padding_idx == 0


@pytest.mark.parametrize("kind", [Rechub, DeepCTRDeepFM, FuxiCTR])
def test_the_hosts_optimiser_has_the_table_at_once_and_unused_options_are_refused(kind, clicks):
    host = kind(clicks, 0)
    with pytest.raises(GraphrecError, match=r"not training\.epochs"):
        kind.attach(host.target, "item", clicks.sequences, config={"training.epochs": 2})
    table = kind.attach(host.target, "item", clicks.sequences)
    optimiser = getattr(host.target, "optimizer", None) or host.target.optim
    held = {each for group in optimiser.param_groups for each in group["params"]}
    assert held >= set(table.parameters())


@pytest.mark.parametrize("name", ["any_model", "rechub_din", "deepctr_deepfm", "fuxictr_din"])
def test_the_example_learns(name, example):
    assert example(name)["auc"] > 0.7
