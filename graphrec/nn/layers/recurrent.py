"""A GRU over histories that lie end to end."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from graphrec.nn.sparse import take


@dataclass(frozen=True, eq=False)
class Steps:
    """The events in the order of reading: all first ones, then all second ones, and so on.

    Longer histories come first within a step, so those that go on are the first of the step before.
    """

    events: Tensor
    places: Tensor  # of each event in that order
    sizes: list[int]
    lasts: Tensor  # each history's last event
    present: Tensor | None = None  # [events, 1], with 0 for padding

    @classmethod
    def of(cls, owners: Tensor) -> "Steps":
        lengths, events = owners.bincount(), torch.arange(len(owners), device=owners.device)
        steps = events - (lengths.cumsum(0) - lengths)[owners]
        sizes, seats = steps.bincount(), lengths.argsort(descending=True, stable=True).argsort()
        places = (sizes.cumsum(0) - sizes)[steps] + seats[owners]
        order, lasts = torch.empty_like(events).scatter_(0, places, events), lengths.cumsum(0) - 1
        return cls(order, places, sizes.tolist(), lasts[lengths > 0])

    @classmethod
    def of_padded(cls, owners: Tensor, size: int, width: int) -> "Steps":
        """For `size` rows that are padded on the left. The last row owns all padding."""
        grid = torch.arange(size * width, device=owners.device)
        order, places = (grid.view(*shape).T.flatten() for shape in ((size, width), (width, size)))
        present = (owners != size - 1).float()[:, None]
        return cls(order, places, [size] * width, grid.view(size, width)[:, -1], present)


class GRU(nn.Module):
    """h ← (1 − a·u)·h + a·u·tanh(Wx + r ⊙ Uh), with the usual gates u and r.

    With a = 1 it is a plain GRU. With attention as a, it is DIEN's AUGRU, and has a state for each
    candidate.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.from_input, self.from_state = nn.Linear(dim, 3 * dim), nn.Linear(dim, 3 * dim, False)

    def forward(self, x: Tensor, steps: Steps, attention: Tensor | None = None) -> Tensor:
        """[events, dim] and [events, C] → the [events, C, dim] states after each event."""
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
        return take(torch.cat(states).flatten(1), steps.places).unflatten(1, (count, dim))
