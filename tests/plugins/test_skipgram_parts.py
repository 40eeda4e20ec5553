import heapq

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from graphrec_plugins.skipgram import block, tables

counts_lists = st.lists(st.integers(0, 1000), min_size=1, max_size=30).filter(any).map(np.array)


@given(
    st.lists(st.integers(0, 5), min_size=1, max_size=block.MAX_INPUTS),
    st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1, max_size=40),
    st.sampled_from([32, 96]),
    st.booleans(),
)
def test_a_block_is_one_step_down_the_logistic_loss(sources, aims, width, tied):
    targets, labels = map(list, zip(*aims, strict=True))
    first, second = np.random.default_rng(0).normal(0, 0.2, (2, 6, width)).astype(np.float32)
    if tied:
        second, sources, targets = first, [s % 3 for s in sources], [3 + t % 3 for t in targets]
    inputs = torch.tensor(first, requires_grad=True)
    outputs = inputs if tied else torch.tensor(second, requires_grad=True)
    logits = inputs[sources] @ outputs[targets].T
    truth = torch.tensor(labels).float().expand_as(logits)
    expected = F.binary_cross_entropy_with_logits(logits, truth, reduction="sum")
    expected.backward()

    scratch = block.Scratch(
        np.zeros((40, block.MAX_INPUTS), np.float32), np.empty((40, width), np.float32)
    )
    rows = np.int32(sources), second, np.int32(targets), np.float32(labels)
    loss = block.learn(first, first, *rows, 0.1, scratch)

    assert loss == pytest.approx(expected.item(), rel=1e-3)
    assert first == pytest.approx((inputs - 0.1 * inputs.grad).detach().numpy(), abs=1e-3)
    assert second == pytest.approx((outputs - 0.1 * outputs.grad).detach().numpy(), abs=1e-3)


@given(counts_lists, st.sampled_from([-0.5, 0, 0.75, 1]))
def test_noise_is_drawn_by_a_power_of_the_count(counts, exponent):
    chances, aliases = tables.alias_table(tables.noise_weights(counts, exponent))
    drawn = chances + np.bincount(aliases, 1 - chances, minlength=len(counts))
    expected = np.array([float(count) ** exponent if count else 0 for count in counts])
    assert drawn / len(counts) == pytest.approx(expected / expected.sum(), abs=1e-6)


@given(counts_lists)
def test_the_tree_gives_the_shortest_prefix_code(counts):
    counts = counts + 1
    parents, turns = tables.huffman_tree(counts)

    def code(node):
        return "" if parents[node] == tables.NO_PARENT else code(parents[node]) + str(turns[node])

    heap, shortest = sorted(counts), 0
    while len(heap) > 1:
        merged = heapq.heappop(heap) + heapq.heappop(heap)
        shortest += merged
        heapq.heappush(heap, merged)
    codes = [code(item) for item in range(len(counts))]
    assert counts @ [len(each) for each in codes] == shortest
    assert all(sum(other.startswith(each) for other in codes) == 1 for each in codes)


def test_frequent_items_are_kept_by_the_root_of_their_rarity():
    assert tables.keep_rates(np.array([64, 36]), 0.04) == pytest.approx([1 / 4, 1 / 3])
    assert tables.keep_rates(np.array([64, 36]), 0).tolist() == [1, 1]
