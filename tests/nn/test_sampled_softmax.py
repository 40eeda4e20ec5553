import numpy as np
import pytest
import torch
from torch.nn import functional as F

from graphrec.data.sampling.negatives import SharedNegatives
from graphrec.nn.layers.dropout import Dropout
from graphrec.nn.layers.sampled_softmax import sampled_softmax


def test_with_every_item_as_a_negative_it_is_cross_entropy(device):
    users, items = (torch.randn(n, 5, device=device, requires_grad=True) for n in (6, 9))
    targets = torch.tensor([0, 3, 3, 8, 1, 2], device=device)
    bias = torch.where(F.one_hot(targets, 9).bool(), -torch.inf, 0)
    found = sampled_softmax(users, items[targets], items, bias).mean()
    expected = F.cross_entropy(users @ items.T, targets)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, [users, items]) for y in (found, expected)))


def test_the_correction_makes_a_sample_estimate_the_whole_sum():
    counts, rng = np.arange(1, 41) ** 2, np.random.default_rng(0)
    sampler, totals, times = SharedNegatives(counts, draws=15), np.zeros(40), np.zeros(40)
    for _ in range(20_000):
        items, corrections = sampler.draw(rng)
        totals[items] += np.exp(corrections)
        times[items] += 1
    assert times[-1] > 10 * times[0]
    assert totals / 20_000 == pytest.approx(np.ones(40), rel=0.12)
    assert totals.mean() / 20_000 == pytest.approx(1, rel=0.01)


def test_dropout_drops_its_share_everywhere_and_keeps_the_mean(device):
    layer, x = Dropout(0.25), torch.ones(20_001, 8, device=device)
    dropped = layer(x)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.25] * 8, abs=0.015)
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3])
    assert layer.eval()(x) is x
