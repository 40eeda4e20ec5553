"""ResEmbedding in place of nn.Embedding, in a network and a loop of your own."""

import torch
from torch import nn
from torch.nn import functional as F

import graphrec

torch.manual_seed(0)
log = graphrec.Simulator(events=30_000, items=2_000, domains=20).log()
num_items = len(log.items)
histories = [torch.tensor(log.sequences[user]) for user in range(len(log.users))]
histories = [items.long() for items in histories if len(items) >= 3]

# Each user's last click is held out, from the graph too.
training = [items[:-1] for items in histories]
pairs = torch.cat([items.unfold(0, 2, 1) for items in training])
held_out = torch.stack([items[-2:] for items in histories])


def margins(items: nn.Module, pairs: torch.Tensor) -> torch.Tensor:
    """How far the true next item outscores a random one."""
    random = torch.randint(num_items, (len(pairs), 1))
    last, following, other = items(torch.cat([pairs, random], dim=1)).unbind(1)
    return (last * (following - other)).sum(1)


graph = graphrec.InterestGraph.from_sequences(training, num_items)
items = graphrec.ResEmbedding(graph, dim=32, central="gcn")
optimiser = torch.optim.Adam(items.parameters(), lr=0.01)
for _ in range(3):
    for batch in pairs[torch.randperm(len(pairs))].split(512):
        loss = -F.logsigmoid(margins(items, batch)).mean() + items.penalty()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

wins = (margins(items.eval(), held_out) > 0).float().mean()
print(f"Share of held-out simulated clicks that outscore a random item: {wins:.3f}")
