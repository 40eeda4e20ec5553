import numpy as np
import pytest
import torch
from torch.testing import assert_close

from graphrec import registry
from graphrec.data.examples import Examples
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import UNKNOWN
from graphrec.nn.embedding import PlainEmbedding

HISTORIES = [[], [3], [1, 2, 2, 5], [4, 0] * 40]
CANDIDATES = np.array([[1, 2, 3], [3, UNKNOWN, 0], [7, 7, 2], [5, 6, 4]])
EXAMPLES = Examples(
    Ragged.from_lists(HISTORIES), np.arange(4), np.array(list(map(len, HISTORIES))), CANDIDATES
)


def build(name):
    embedding = PlainEmbedding(8, 6)
    torch.nn.init.normal_(embedding.free, std=0.5)
    return registry.rankers[name](hidden=(7, 3), max_history=10).build(embedding)


def head(ranker, *features):
    x = torch.cat(features)
    *hidden, output = ranker.head.layers[::2]
    for layer in hidden:
        x = torch.relu(layer(x))
    return output(x)[0]


def mlp(ranker, history, q):
    return head(ranker, history.sum(0), q)


def pnn(ranker, history, q):
    return head(ranker, history.sum(0), q, history.sum(0) * q)


def din(ranker, history, q):
    interest = torch.zeros_like(q)
    for h in history:
        hidden = torch.relu(ranker.attention_hidden(torch.cat([h, q, h * q, h - q])))
        interest = interest + ranker.attention_output(hidden) * h
    return head(ranker, interest, q, interest * q)


@pytest.mark.parametrize("formula", [mlp, pnn, din])
def test_values_and_gradients_match_the_formula(formula, backend, device):
    ranker = build(formula.__name__).to(device)
    table, parameters = ranker.embedding.free, list(ranker.parameters())
    expected = torch.stack(
        [
            formula(ranker, table[history[-10:]], table[item] * (item != UNKNOWN))
            for history, items in zip(HISTORIES, CANDIDATES.tolist(), strict=True)
            for item in items
        ]
    ).view(4, 3)
    logits, upstream = ranker(ranker.batch(EXAMPLES)), torch.randn_like(expected)
    assert_close(logits, expected)
    assert_close(*(torch.autograd.grad(each, parameters, upstream) for each in (logits, expected)))


@pytest.mark.parametrize("name", ["mlp", "pnn", "din"])
def test_a_row_scores_the_same_alone_and_in_any_batch(name, monkeypatch):
    ranker = build(name)
    together = ranker.predict(EXAMPLES)
    alone = [ranker.predict(EXAMPLES[row : row + 1])[0] for row in range(4)]
    np.testing.assert_allclose(alone, together, atol=1e-6)
    monkeypatch.setattr("graphrec.models.ranker._CANDIDATES_PER_CALL", 2)
    np.testing.assert_allclose(ranker.predict(EXAMPLES), together, atol=1e-6)
