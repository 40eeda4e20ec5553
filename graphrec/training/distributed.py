"""Data-parallel training: processes that hold the same network, and each take part of a batch.

They draw the same batches from the same seed, so a group takes the steps that one process would.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, distributed

from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.sparse import sparse_rows, summed_rows

_NO_GRADIENT, _DENSE = -2, -1


class ProcessGroup:
    """The processes of torch.distributed's default group."""

    def __init__(self) -> None:
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()

    def part_of(self, batch: Any) -> Any:
        """One that cannot be shared out is taken whole by all."""
        return batch if len(batch) < self.size else batch[self.rank :: self.size]

    def agreed(self, value: Any) -> Any:
        """The first process's, where machines could differ in a last digit."""
        distributed.broadcast_object_list(box := [value], 0)
        return box[0]

    def pool_lookups(self, embedding: ItemEmbedding) -> None:
        """Share out the whole batch's distinct items, so that each is penalised once."""
        parts = embedding.looked_up.parts
        every: list[Any] = [None] * self.size
        distributed.all_gather_object(every, [each.cpu() for each in parts])
        if parts:
            items = torch.cat([each for own in every for each in own]).unique()
            parts[:] = [self.part_of(items).to(parts[0].device)]

    def averaged(self, loss: Tensor, parameters: Sequence[Tensor]) -> float:
        """Give each process the mean gradients, and return the mean loss.

        Of a table only the batch's rows travel, so a step's traffic does not grow with it.
        """
        gradients = [each.grad for each in parameters]
        parts = [
            summed_rows(each) if each is not None and each.is_sparse else None for each in gradients
        ]
        counts = [
            len(part[0]) if part else _NO_GRADIENT if gradient is None else _DENSE
            for part, gradient in zip(parts, gradients, strict=True)
        ]
        most = torch.tensor(counts, device=loss.device)
        distributed.all_reduce(most, distributed.ReduceOp.MAX)
        dense = [
            each for each, count in zip(parameters, most.tolist(), strict=True) if count == _DENSE
        ]
        flat = [
            each.new_zeros(each.numel()) if each.grad is None else each.grad.flatten()
            for each in dense
        ]
        summed = torch.cat([loss.detach()[None], *flat]) / self.size
        distributed.all_reduce(summed)
        for each, gradient in zip(
            dense, summed[1:].split([each.numel() for each in dense]), strict=True
        ):
            each.grad = gradient.view_as(each)
        for table, part, count in zip(parameters, parts, most.tolist(), strict=True):
            if count > 0:
                table.grad = self._gathered(table, part, count)
        return summed[0].item()

    def _gathered(self, table: Tensor, part: tuple[Tensor, Tensor] | None, count: int) -> Tensor:
        """One message, with each row's index as the bits of its first column."""
        own = table.new_zeros(count, 1 + table.shape[1])
        own.view(torch.int32)[:, 0] = -1
        if part:
            own.view(torch.int32)[: len(part[0]), 0], own[: len(part[0]), 1:] = (
                part[0],
                part[1] / self.size,
            )
        every = own.new_empty(self.size * count, own.shape[1])
        distributed.all_gather(list(every.split(count)), own)
        every = every[every.view(torch.int32)[:, 0] >= 0]
        return sparse_rows(
            every.view(torch.int32)[:, 0].long(), every[:, 1:].contiguous(), len(table)
        )
