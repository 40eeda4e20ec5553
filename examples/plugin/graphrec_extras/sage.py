from torch_geometric.nn import SAGEConv


class Sage(SAGEConv):
    """GraphSAGE on the neighbours alone, since the residual already speaks for the item."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim, dim, root_weight=False, bias=False)
