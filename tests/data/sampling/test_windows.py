import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphrec.data.ragged import Ragged
from graphrec.data.sampling.windows import Windows
from graphrec.nn.layers.sampled_softmax import masked_bias


@given(st.lists(st.integers(0, 40), max_size=8), st.integers(1, 9), st.integers(1, 12))
def test_an_epoch_predicts_every_event_but_each_users_first_once(lengths, size, batches):
    lengths, rng = np.array([*lengths, 2]), np.random.default_rng(size)
    sequences = Ragged.from_lengths(np.arange(lengths.sum()), lengths)
    targets = []
    for batch in Windows.cut(sequences, size, rng).shuffled(batches, rng):
        assert 1 <= batch.lengths.min() <= batch.lengths.max() <= size
        assert (batch.targets() == batch.histories().values + 1).all()
        targets += batch.targets().tolist()
    assert sorted(targets) == np.flatnonzero(sequences.positions() > 0).tolist()


@given(st.lists(st.lists(st.integers(0, 9), min_size=2, max_size=12), min_size=1), st.booleans())
def test_targets_and_seen_items_are_no_negatives(lists, hide_seen):
    sequences, negatives = Ragged.from_lists(lists), np.array([1, 2, 4, 7])
    windows = Windows.cut(sequences, 4, np.random.default_rng(0))
    spans = torch.from_numpy(windows.hidden_negatives(negatives, hide_seen))
    bias = iter(masked_bias(torch.tensor(negatives).float(), spans, windows.lengths.sum()).tolist())
    for items in lists:
        for place in range(1, len(items)):
            hidden = items[0 if hide_seen else place : place + 1]
            assert next(bias) == [-np.inf if item in hidden else item for item in negatives]
