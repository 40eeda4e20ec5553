"""Res-embedding in DeepCTR-Torch's DeepFM."""

from clicks import HISTORY, SIZE, held_out, sequences, training

from graphrec_plugins.hosts.deepctr import attach, skip_version_check

skip_version_check()

from deepctr_torch.inputs import SparseFeat, VarLenSparseFeat  # noqa: E402
from deepctr_torch.models import DeepFM  # noqa: E402

columns = [
    SparseFeat("item", SIZE, 16),
    VarLenSparseFeat(SparseFeat("hist_item", SIZE, 16, embedding_name="item"), HISTORY),
]
model = DeepFM(columns, columns, dnn_hidden_units=(64,))
attach(model, "item", sequences)
model.compile("adam", "binary_crossentropy", metrics=["auc"])
model.fit(training, training["label"], batch_size=128, epochs=3, verbose=0)

auc = model.evaluate(held_out, held_out["label"])["auc"]
print(f"Held-out AUC on simulated clicks: {auc:.3f}")
