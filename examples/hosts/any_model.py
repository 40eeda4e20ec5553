"""Res-embedding in a model and a loop that were written without it."""

import torch
from clicks import SIZE, held_out, sequences, training
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn import functional as F

import graphrec


class Dot(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = nn.Embedding(SIZE, 16, padding_idx=0)

    def forward(self, rows, batch=slice(None)):
        history, item = (torch.tensor(rows[name][batch]) for name in ("hist_item", "item"))
        return (self.items(history).sum(1) * self.items(item)).sum(1)


model = Dot()
graphrec.attach(model, "items", sequences)

optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
labels = torch.tensor(training["label"]).float()
for _ in range(2):
    for batch in torch.randperm(len(labels)).split(256):
        loss = F.binary_cross_entropy_with_logits(model(training, batch.numpy()), labels[batch])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

graphrec.freeze(model)  # model.items is an nn.Embedding again
auc = roc_auc_score(held_out["label"], model(held_out))
print(f"Held-out AUC on simulated clicks: {auc:.3f}")
