"""Res-embedding in torch-rechub's DIN."""

from clicks import HISTORY, SIZE, held_out, sequences, training
from torch.utils.data import DataLoader
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models.ranking import DIN
from torch_rechub.trainers import CTRTrainer
from torch_rechub.utils.data import TorchDataset

from graphrec_plugins.hosts.rechub import attach

model = DIN(
    features=[SparseFeature("length", HISTORY + 1, 16)],
    history_features=[SequenceFeature("hist_item", SIZE, 16, "concat", shared_with="item")],
    target_features=[SparseFeature("item", SIZE, 16, padding_idx=0)],
    mlp_params={"dims": [64]},
    attention_mlp_params={"dims": [16]},
)
trainer = CTRTrainer(model, optimizer_params={"lr": 0.01, "weight_decay": 1e-5}, n_epoch=2)
attach(trainer, "item", sequences)
trainer.fit(DataLoader(TorchDataset(training, training["label"]), 256, shuffle=True))

auc = trainer.evaluate(model, DataLoader(TorchDataset(held_out, held_out["label"]), 256))
print(f"Held-out AUC on simulated clicks: {auc:.3f}")
