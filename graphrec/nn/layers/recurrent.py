"""A GRU over a batch of histories that are concatenated without padding."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from graphrec.nn.sparse import take


@dataclass(frozen=True, eq=False)
class Steps:
    """The order in which a GRU reads a batch: all first events, then all second ones, and so on.

    As in a `PackedSequence`, longer histories come first within a step, so those that continue are
    a prefix of the step before.

    Attributes:
        events: [events] event indices, in that order.
        slots: [events] the position of each event in that order.
        sizes: the number of events in each step.
        lasts: the last event of each history that has any.
        present: [events, 1], with 0 for padding and 1 elsewhere, if the batch is padded.
    """

    events: Tensor
    slots: Tensor
    sizes: list[int]
    lasts: Tensor
    present: Tensor | None = None

    @classmethod
    def of(cls, owners: Tensor) -> "Steps":
        """Order the events, given the ascending [events] index of each one's history."""
        lengths, events = owners.bincount(), torch.arange(len(owners), device=owners.device)
        steps = events - (lengths.cumsum(0) - lengths)[owners]
        sizes, ranks = steps.bincount(), lengths.argsort(descending=True, stable=True).argsort()
        slots = (sizes.cumsum(0) - sizes)[steps] + ranks[owners]
        order, lasts = torch.empty_like(events).scatter_(0, slots, events), lengths.cumsum(0) - 1
        return cls(order, slots, sizes.tolist(), lasts[lengths > 0])

    @classmethod
    def of_padded(cls, owners: Tensor, size: int, width: int) -> "Steps":
        """Order `size` histories that are left-padded to `width` events, for export.

        In `owners`, all padding belongs to the last history.
        """
        grid = torch.arange(size * width, device=owners.device)
        order, slots = (grid.view(*shape).T.flatten() for shape in ((size, width), (width, size)))
        present = (owners != size - 1).float()[:, None]
        return cls(order, slots, [size] * width, grid.view(size, width)[:, -1], present)


class GRU(nn.Module):
    """h ← (1 − a·u)·h + a·u·tanh(Wx + r ⊙ Uh), with the usual gates u and r.

    With a = 1 it is a plain GRU. With attention as a, it is DIEN's AUGRU, and has a state for each
    candidate.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.from_input, self.from_state = nn.Linear(dim, 3 * dim), nn.Linear(dim, 3 * dim, False)

    def forward(self, x: Tensor, steps: Steps, attention: Tensor | None = None) -> Tensor:
        """Return the [events, C, dim] state after each event of the [events, dim] input.

        `attention` is [events, C], for C candidates. Without it, C is 1.
        """
        dim, count = x.shape[1], 1 if attention is None else attention.shape[1]
        inputs = self.from_input(take(x, steps.events))[:, None]
        gates, proposals = (each.split(steps.sizes) for each in inputs.split([2 * dim, dim], 2))
        rates = None if attention is None else attention[steps.events, :, None].split(steps.sizes)
        state, states = x.new_zeros(len(x), count, dim), [x.new_zeros(0, count, dim)]
        for step, size in enumerate(steps.sizes):
            state = state[:size]
            on_gates, on_proposal = self.from_state(state).split([2 * dim, dim], 2)
            update, reset = (gates[step] + on_gates).sigmoid().chunk(2, 2)
            proposal = proposals[step].addcmul(reset, on_proposal).tanh()
            state = state.lerp(proposal, update if rates is None else update * rates[step])
            states.append(state)
        return take(torch.cat(states).flatten(1), steps.slots).unflatten(1, (count, dim))
