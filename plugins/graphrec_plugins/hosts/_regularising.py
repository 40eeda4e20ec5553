"""For hosts that add their own L1 and L2 on every trained parameter to a mean loss."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from graphrec.integration.attached import attached_in


def with_penalty(model: nn.Module, regulariser: Callable[..., Any], *arguments: Any) -> Tensor:
    """Return the host's regularisation term plus the attached tables' own penalties.

    The tables' parameters are marked as frozen while `regulariser` runs, so that it skips them.
    """
    tables = attached_in(model)
    attached = [each for table in tables for each in table.items.parameters() if each.requires_grad]
    for parameter in attached:
        parameter.requires_grad_(False)
    try:
        host_term = regulariser(*arguments)
    finally:
        for parameter in attached:
            parameter.requires_grad_(True)
    return host_term + sum(table.penalty() for table in tables)
