import numpy as np
import pytest
import torch
from sklearn.metrics.pairwise import cosine_similarity
from torch.nn import functional as F

import graphrec
from graphrec import registry
from graphrec.data.ragged import Ragged
from graphrec.models.encoder import Lookback
from graphrec.nn.embedding import PlainEmbedding

DIM = 20
HISTORIES = Ragged.from_lengths(np.arange(13), np.array([1, 7, 2, 3]))


def encoder(name, **settings):
    network = registry.retrievers[name](**settings).build(PlainEmbedding(13, DIM)).eval()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return network


def dssm(network, x):
    pooled = F.normalize(network.log_weights.exp()[: len(x)].flip(0) @ x, dim=0)
    return pooled + network.tower(torch.cat([pooled, x[-1]]))


def youtube_dnn(network, x):
    return network.tower(x.mean(0) * DIM**0.5)


def sasrec(network, x):
    x, places = x * DIM**0.5, torch.arange(len(x), device=x.device)
    ages = places[:, None] - places
    for block in network.blocks:
        keys = block.before_attention(x)
        mask = block.bias[ages.abs()].masked_fill(ages < 0, -torch.inf)
        x = x + F.scaled_dot_product_attention(block.query(keys), keys, block.value(keys), mask)
        x = x + block.network(block.before_network(x))
    return x[-1]


FORMULAS = {"dssm": dssm, "youtube-dnn": youtube_dnn, "sasrec": sasrec}
FORMULAS["vectors"] = lambda _, x: x.mean(0)


@pytest.mark.parametrize("name", FORMULAS)
def test_one_pass_matches_the_formula_on_every_prefix(name, backend, device):
    network = encoder(name).to(device)
    x = F.normalize(torch.randn(13, DIM, device=device)).requires_grad_()
    starts = HISTORIES.offsets[HISTORIES.owners()]
    prefixes = [FORMULAS[name](network, x[start : end + 1]) for end, start in enumerate(starts)]
    expected = F.normalize(torch.stack(prefixes))
    found = network(x, Lookback.of(HISTORIES, x.device, last_only=False))
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
    last = network(x, Lookback.of(HISTORIES, x.device, last_only=True))
    torch.testing.assert_close(last, expected[HISTORIES.offsets[1:] - 1], atol=1e-5, rtol=1e-4)

    own = [each for key, each in network.named_parameters() if "embedding" not in key]
    inputs, probe = [x, *own], torch.randn_like(found)
    ours, theirs = (torch.autograd.grad((y * probe).sum(), inputs) for y in (found, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)


@pytest.fixture
def two_tastes(log_of, tmp_path):
    """Items a* lie along one axis, b* along another, and m between them."""
    rows = {"a1": (9, 1), "a2": (9, -1), "a3": (9, 0), "m": (6, 6), "z": (-45, -45)}
    rows |= {f"b{name[1]}": row[::-1] for name, row in rows.items() if name[0] == "a"}
    rows["z"] = tuple(-np.sum([row for name, row in rows.items() if name != "z"], axis=0))
    lines = [f"{len(rows)} 2", *(f"{name} {x} {y}" for name, (x, y) in rows.items())]
    (tmp_path / "items.txt").write_text("\n".join(lines) + "\n")

    def fit(centres):
        log, settings = log_of({"u": list(rows)}), {"model.centres": centres}
        return graphrec.train(log, "vectors", str(tmp_path / "items.txt"), config=settings)

    return rows, fit


def test_vectors_takes_the_mean_of_pretrained_directions(two_tastes):
    rows, fit = two_tastes
    history = ["a1", "b1", "a2", "b2"]
    mean = F.normalize(torch.tensor([rows[item] for item in history]).float()).mean(0, True)
    found = fit(1).recommend(history=history)
    expected = cosine_similarity(mean, [rows[each.item] for each in found])[0]
    assert [each.score for each in found] == pytest.approx(expected, abs=1e-5)
    assert found[0].item == "m"


@pytest.mark.parametrize("centres", [2, 5])
def test_cluster_centres_keep_two_tastes_apart(two_tastes, centres):
    model = two_tastes[1](centres)
    found = model.recommend(history=["a1", "b1", "a2", "b2"], k=3)
    assert ({found[0].item, found[1].item}, found[2].item) == ({"a3", "b3"}, "m")
    assert model.recommend(history=["a1"], k=1)[0].item == "a3"


@pytest.mark.parametrize("name", ["dssm", "sasrec"])
def test_order_is_learned(log_of, name, device):
    ring = {user: [(user + step) % 30 for step in range(6)] for user in range(300)}
    settings = {"embedding.dim": 16, "training.epochs": 30, "training.batch_size": 256}
    model = graphrec.train(log_of(ring), name, "plain", config=settings, device=device)
    following = [model.recommend(history=[item], k=1)[0].item for item in range(30)]
    assert following == [str((item + 1) % 30) for item in range(30)]
