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
        """Return this process's slice of a batch, or all of a batch too small to divide."""
        return batch if len(batch) < self.size else batch[self.rank :: self.size]

    def broadcast(self, value: Any) -> Any:
        """Return rank 0's `value` in every process, since machines can differ in rounding."""
        distributed.broadcast_object_list(box := [value], 0)
        return box[0]

    def pool_lookups(self, embedding: ItemEmbedding) -> None:
        """Tell the embedding of the items that any process looked up in this step.

        Its penalty is then that of the whole batch, as it would be in a single process.
        """
        parts = embedding.looked_up.parts
        gathered: list[Any] = [None] * self.size
        distributed.all_gather_object(gathered, [each.cpu() for each in parts])
        if parts:
            items = torch.cat([each for own in gathered for each in own]).unique()
            parts[:] = [items.to(parts[0].device)]

    def average_gradients(self, loss: Tensor, parameters: Sequence[Tensor]) -> float:
        """Replace each parameter's gradient with its mean over processes; return the mean loss.

        Of a sparse gradient only the batch's rows are sent, so a step's traffic does not grow with
        the embedding table.
        """
        gradients = [each.grad for each in parameters]
        parts = [summed_rows(g) if g is not None and g.is_sparse else None for g in gradients]
        counts = [
            len(part[0]) if part else _NO_GRADIENT if gradient is None else _DENSE
            for part, gradient in zip(parts, gradients, strict=True)
        ]
        sizes = torch.tensor(counts, device=loss.device)
        distributed.all_reduce(sizes, distributed.ReduceOp.MAX)
        counts = sizes.tolist()
        dense = [each for each, count in zip(parameters, counts, strict=True) if count == _DENSE]
        flat = [p.new_zeros(p.numel()) if p.grad is None else p.grad.flatten() for p in dense]
        summed = torch.cat([loss.detach()[None], *flat]) / self.size
        distributed.all_reduce(summed)
        means = summed[1:].split([each.numel() for each in dense])
        for each, gradient in zip(dense, means, strict=True):
            each.grad = gradient.view_as(each)
        for table, part, count in zip(parameters, parts, counts, strict=True):
            if count > 0:
                table.grad = self._sparse_mean(table, part, count)
        return summed[0].item()

    def _sparse_mean(self, table: Tensor, part: tuple[Tensor, Tensor] | None, count: int) -> Tensor:
        """Gather a table's gradient rows from every process, and return their sparse mean.

        `part` is this process's ([n] row indices, [n, dim] values), and `count` is the largest n in
        the group. To need only one message, each process sends [count, 1 + dim] floats, whose first
        column holds the row index as int32 bits, or -1 for padding.
        """
        message = table.new_zeros(count, 1 + table.shape[1])
        message.view(torch.int32)[:, 0] = -1
        if part:
            message.view(torch.int32)[: len(part[0]), 0] = part[0]
            message[: len(part[0]), 1:] = part[1] / self.size
        gathered = message.new_empty(self.size * count, message.shape[1])
        distributed.all_gather(list(gathered.split(count)), message)
        gathered = gathered[gathered.view(torch.int32)[:, 0] >= 0]
        rows = gathered.view(torch.int32)[:, 0].long()
        return sparse_rows(rows, gathered[:, 1:].contiguous(), len(table))
