"""An Adam optimiser that updates only the rows of a table that a batch touched."""

from collections.abc import Callable, Iterable
from math import sqrt
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from graphrec.jit import zero_table
from graphrec.nn.kernels.adam import adam_rows
from graphrec.nn.sparse import as_array, has_kernels, summed_rows


class RowAdam(torch.optim.Optimizer):
    """`Adam` for parameters with dense gradients, and `SparseAdam` for tables with sparse ones.

    One optimiser serves a whole model, and a step on a sparse table costs the same however many
    rows the table has.

    Args:
        params: parameters or parameter groups. One with a sparse gradient must be [rows, dim].
        lr: the learning rate.
        betas: the decay rates of the running means of the gradient and of its square.
        eps: added to the denominator for stability.

    Example:
        >>> table = torch.nn.Embedding(1000, 16, sparse=True)
        >>> optimiser = RowAdam(table.parameters(), lr=1e-2)
        >>> table(torch.tensor([3, 7])).sum().backward()
        >>> optimiser.step()  # changes rows 3 and 7 only
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                active = [parameter for parameter in group["params"] if parameter.grad is not None]
                for parameter in active:
                    if not self.state[parameter]:
                        self.state[parameter] = _initial_state(parameter)
                    if parameter.grad.is_sparse:
                        self._step_sparse(parameter, group)
                self._step_dense([p for p in active if not p.grad.is_sparse], group)
        return loss

    def _step_dense(self, parameters: list[Any], group: dict[str, Any]) -> None:
        states = [self.state[parameter] for parameter in parameters]
        adam(
            parameters,
            [parameter.grad for parameter in parameters],
            [state["mean"] for state in states],
            [state["square"] for state in states],
            [],
            [state["step"] for state in states],
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=0,
            eps=group["eps"],
            maximize=False,
        )

    def _step_sparse(self, table: Any, group: dict[str, Any]) -> None:
        state, (beta1, beta2) = self.state[table], group["betas"]
        step, mean, square = state["step"].add_(1).item(), state["mean"], state["square"]
        step_size = group["lr"] * sqrt(1 - beta2**step) / (1 - beta1**step)
        rows, grads = summed_rows(table.grad)
        if has_kernels(table):
            constants = np.array([step_size, 1 - beta1, 1 - beta2, group["eps"]], np.float32)
            arrays = [each.detach().numpy() for each in (table, mean, square, rows)]
            adam_rows(*[*arrays, as_array(grads), constants])
        else:
            mean[rows] = new_mean = mean[rows].lerp(grads, 1 - beta1)
            square[rows] = new_square = square[rows].lerp(grads.square(), 1 - beta2)
            table[rows] -= step_size * new_mean / (new_square.sqrt() + group["eps"])


def _initial_state(parameter: Tensor) -> dict[str, Tensor]:
    mean, square = torch.from_numpy(zero_table(2, *parameter.shape)).to(parameter)
    return {"step": torch.zeros((), device=parameter.device), "mean": mean, "square": square}
