import torch
from torch.nn import functional as F
from torch.testing import assert_close

from graphrec import RowAdam


def test_it_is_sparse_adam_on_tables_and_adam_on_the_rest(backend, device):
    start = torch.randn(20, 19, device=device), torch.randn(19, device=device)
    ours, theirs = ([x.clone().requires_grad_() for x in start] for _ in range(2))
    optimisers = [
        RowAdam(ours, lr=0.1),
        torch.optim.SparseAdam(theirs[:1], lr=0.1),
        torch.optim.Adam(theirs[1:], lr=0.1),
    ]
    for _ in range(8):
        rows = torch.randint(15, (9,), device=device)
        for table, vector in (ours, theirs):
            (F.embedding(rows, table, sparse=True) @ vector).square().sum().backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
    assert_close(ours, theirs)
    assert torch.equal(ours[0][15:], start[0][15:])
