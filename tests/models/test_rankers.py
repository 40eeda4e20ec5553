from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from graphrec import registry
from graphrec.data.query import Query
from graphrec.data.ragged import Ragged
from graphrec.data.sampling.examples import Examples
from graphrec.data.vocabulary import UNKNOWN
from graphrec.models.wide import Wide, bucket_of
from graphrec.nn.embedding import PlainEmbedding
from graphrec.nn.layers.dice import Dice
from graphrec.nn.layers.features import FeatureEncoder
from graphrec.nn.layers.recurrent import GRU, Steps

ITEMS, DIM, FIELDS = 8, 6, [range(2), range(2, 5)]
HISTORIES = [[], [3], [1, 2, 2, 5], [4, 0] * 40]
CANDIDATES = np.array([[1, 2, 3], [3, UNKNOWN, 0], [7, 7, 2], [5, 6, 4]])
TOKENS = np.array([[1, 0, 0, 0.5, 0.7], [0, 0, 0, 0, 0], [0, 1, 1, 0, 0], [0, 1, 0, 0, 2]], "f4")
EXAMPLES = Examples.after(Query.of_histories(Ragged.from_lists(HISTORIES)), CANDIDATES)
WITH_CONTEXT = replace(EXAMPLES, context=scipy.sparse.csr_array(TOKENS))


def build(name, with_context=True, **settings):
    embedding = PlainEmbedding(ITEMS, DIM)
    if with_context:
        embedding.context = FeatureEncoder(list(map(len, FIELDS)), DIM)
    ranker = registry.rankers[name](hidden=(7, 3), max_history=10, **settings).build(embedding)
    for parameter in ranker.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return ranker.eval()


class Row:
    """One history and one candidate, for the formulas below."""

    def __init__(self, ranker, number, item):
        self.ranker, self.ids, self.item = ranker, HISTORIES[number][-10:], item
        table, encoder = ranker.embedding.free, ranker.embedding.context
        self.history, self.q = table[self.ids], table[item] * (item != UNKNOWN)
        self.mean = self.history.sum(0) / max(len(self.ids), 1)
        self.tokens = dict(enumerate(TOKENS[number].tolist())) if encoder else {}
        self.context = [
            sum(self.tokens[token] * encoder.table[token] for token in field)
            for field in FIELDS * bool(encoder)
        ]

    def head(self, *vectors):
        x = torch.cat([*vectors, *self.context])
        *hidden, output = self.ranker.head.layers[::2]
        for layer in hidden:
            x = torch.relu(layer(x))
        return output(x)[0]

    def linear(self, wide):
        keys = [(wide.of_history[i, 0], wide.item_codes[i, 0], 1 / len(self.ids)) for i in self.ids]
        keys += [(wide.of_tokens[t, 0], wide.token_codes[t], w) for t, w in self.tokens.items()]
        is_known, buckets = self.item != UNKNOWN, len(wide.of_pairs)
        logit = wide.of_candidates[self.item, 0] * is_known
        for weight, code, share in keys:
            logit = logit + share * weight
            if buckets and is_known:
                pair = bucket_of(code, wide.item_codes[self.item, 1], buckets)
                logit = logit + share * wide.of_pairs[pair, 0]
        return logit


def mlp(row):
    return row.head(row.history.sum(0), row.q)


def pnn(row):
    return row.head(row.history.sum(0), row.q, sum(row.context, row.history.sum(0)) * row.q)


def din(row):
    interest, q = torch.zeros_like(row.q), row.q
    for h in row.history:
        hidden = torch.relu(row.ranker.attention_hidden(torch.cat([h, q, h * q, h - q])))
        interest = interest + row.ranker.attention_output(hidden) * h
    return row.head(interest, q, sum(row.context, interest) * q)


def deepfm(row):
    pairs = sum(a @ b for a, b in combinations([row.mean, row.q, *row.context], 2))
    return row.linear(row.ranker.linear) + pairs + row.head(row.mean, row.q)


def wide_deep(row):
    return row.linear(row.ranker.wide) + row.head(row.mean, row.q)


def states_of(gru, inputs, attention):
    (Wu, Wr, Wh), (Uu, Ur, Uh) = gru.from_input.weight.chunk(3), gru.from_state.weight.chunk(3)
    (bu, br, bh), states = gru.from_input.bias.chunk(3), [inputs.new_zeros(DIM)]
    for x, a in zip(inputs, attention, strict=True):
        h = states[-1]
        u, r = a * torch.sigmoid(Wu @ x + Uu @ h + bu), torch.sigmoid(Wr @ x + Ur @ h + br)
        states.append((1 - u) * h + u * torch.tanh(Wh @ x + r * (Uh @ h) + bh))
    return torch.stack(states)


def dien(row):
    interests = states_of(row.ranker.extractor, row.history, [1] * len(row.ids))[1:]
    attention = (interests @ row.ranker.attention.weight @ row.q).softmax(0)
    evolved, summed = states_of(row.ranker.evolver, interests, attention)[-1], row.history.sum(0)
    return row.head(evolved, row.q, summed, sum(row.context, summed) * row.q)


@pytest.mark.parametrize("formula", [mlp, pnn, din, deepfm, wide_deep, dien])
@pytest.mark.parametrize("examples", [EXAMPLES, WITH_CONTEXT])
def test_values_and_gradients_match_the_formula(formula, examples, backend, device):
    settings = {"buckets": 97} if formula is wide_deep else {}
    ranker = build(formula.__name__.replace("_", "-"), examples is WITH_CONTEXT, **settings)
    parameters = [each for each in ranker.to(device).parameters() if each.numel()]
    rows = [Row(ranker, n, item) for n, items in enumerate(CANDIDATES.tolist()) for item in items]
    expected = torch.stack(list(map(formula, rows))).view(4, 3)
    logits, upstream = ranker(ranker.batch(examples)), torch.randn_like(expected)
    assert_close(logits, expected, atol=1e-4, rtol=1e-4)
    found, wanted = (torch.autograd.grad(each, parameters, upstream) for each in (logits, expected))
    assert_close([each.to_dense() for each in found], wanted, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings"),
    [*((name, {}) for name in registry.rankers.built_in), ("din", {"activation": "dice"})],
)
def test_a_row_scores_the_same_alone_and_in_any_batch(name, settings, monkeypatch):
    ranker = build(name, **settings)
    together = ranker.predict(WITH_CONTEXT)
    alone = [ranker.predict(WITH_CONTEXT[row : row + 1])[0] for row in range(4)]
    np.testing.assert_allclose(alone, together, atol=1e-4)
    monkeypatch.setattr("graphrec.models.ranker._CANDIDATES_PER_CALL", 2)
    np.testing.assert_allclose(ranker.predict(WITH_CONTEXT), together, atol=1e-4)
    assert ranker.train()(ranker.batch(WITH_CONTEXT[:1])).isfinite().all()  # no history at all


def test_crosses_spread_evenly_over_the_buckets():
    codes = Wide(PlainEmbedding(300, DIM)).item_codes
    loads = np.bincount(bucket_of(codes[:, :1], codes[:, 1], 4000).flatten())
    assert 0.9 < loads.var() / loads.mean() < 1.1  # as for random draws


def test_without_attention_it_is_torchs_gru():
    ours, theirs, x = GRU(DIM), torch.nn.GRU(DIM, DIM), torch.randn(9, DIM)

    def reordered(weights):
        update, reset, proposal = weights.detach().chunk(3)
        return torch.nn.Parameter(torch.cat([reset, -update, proposal]))

    theirs.weight_ih_l0, theirs.weight_hh_l0, theirs.bias_ih_l0 = (
        reordered(each)
        for each in (ours.from_input.weight, ours.from_state.weight, ours.from_input.bias)
    )
    torch.nn.init.zeros_(theirs.bias_hh_l0)
    found = ours(x, Steps.of(torch.tensor([0, 0, 2, 2, 2, 2, 3, 4, 4])))[:, 0]
    assert_close(found, torch.cat([theirs(each)[0] for each in x.split([2, 4, 1, 2])]))


def test_diens_auxiliary_loss_is_the_papers_and_joins_the_penalty():
    ranker = build("dien", auxiliary=0.5).train()
    torch.manual_seed(1)
    ranker(batch := ranker.batch(WITH_CONTEXT))
    torch.manual_seed(1)
    events = ranker.embedding.free[batch.history]
    others, terms = events[torch.randperm(len(events))], []
    for own, negatives in zip(*(each.split([1, 4, 10]) for each in (events, others)), strict=True):
        interests = states_of(ranker.extractor, own, [1] * len(own))[1:]
        for h, following, other in zip(interests, own[1:], negatives, strict=False):
            terms.append(-F.logsigmoid(h @ following) - (1 - torch.sigmoid(h @ other)).log())
    assert_close(ranker.penalty(), 0.5 * torch.stack(terms).mean())
    assert ranker.penalty() == 0


def test_dice_is_the_papers():
    dice, x = Dice(4), 3 + 2 * torch.randn(500, 2, 4)
    torch.nn.init.normal_(dice.slope)
    variance, mean = torch.var_mean(x, (0, 1), correction=0)
    p = torch.sigmoid((x - mean) / (variance + 1e-8).sqrt())
    for _ in range(200):
        assert_close(dice(x), p * x + (1 - p) * dice.slope * x)
    assert_close(dice.eval()(x[:1]), dice.train()(x)[:1], atol=0.01, rtol=0.01)
