"""For hosts that add their own L1 and L2 on every trained parameter to a mean loss."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from graphrec.integration.attached import attached_in


def with_penalty(model: nn.Module, regulariser: Callable[..., Any], *arguments: Any) -> Tensor:
    """The host's term on its own parameters, plus the attached tables' penalties."""
    tables = attached_in(model)
    ours = [each for table in tables for each in table.items.parameters() if each.requires_grad]
    for parameter in ours:
        parameter.requires_grad_(False)
    try:
        theirs = regulariser(*arguments)
    finally:
        for parameter in ours:
            parameter.requires_grad_(True)
    return theirs + sum(table.penalty() for table in tables)
