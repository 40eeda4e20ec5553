"""Res-embedding in FuxiCTR. Its wheel has layers and a trainer but no models, so here is a DIN."""

from pathlib import Path

import numpy as np
import torch
from fuxictr.features import FeatureMap
from fuxictr.pytorch.dataloaders import RankDataLoader
from fuxictr.pytorch.layers import DIN_Attention, FeatureEmbeddingDict, MLP_Block
from fuxictr.pytorch.models import BaseModel

from graphrec_plugins.hosts.fuxictr import attach


class DIN(BaseModel):
    def __init__(self, features, dim=16, hidden=(64,), attention=(16,), rate=0.01, **settings):
        super().__init__(features, verbose=0, model_root="saved", metrics=["AUC"], **settings)
        self.embedding_layer = FeatureEmbeddingDict(features, dim)
        self.attention = DIN_Attention(dim, list(attention), "Dice")
        self.head = MLP_Block(3 * dim, list(hidden), output_dim=1, output_activation="sigmoid")
        self.compile("adam", "binary_crossentropy", rate)
        self.reset_parameters()
        self.model_to_device()
        Path(self.model_dir).mkdir(parents=True, exist_ok=True)

    def forward(self, inputs):
        inputs = self.get_inputs(inputs)
        vectors = self.embedding_layer(inputs)
        item = vectors["item"]
        interest = self.attention(item, vectors["hist_item"], inputs["hist_item"] != 0)
        return {"y_pred": self.head(torch.cat([interest, item, interest * item], dim=1))}


def feature_map_of(size, history):
    features, table = FeatureMap("clicks", "."), {"vocab_size": size, "padding_idx": 0}
    features.features["item"] = {"type": "categorical", **table}
    features.features["hist_item"] = {"type": "sequence", "max_len": history, **table}
    features.features["hist_item"]["share_embedding"] = "item"
    features.labels = ["label"]
    features.set_column_index()
    return features


if __name__ == "__main__":
    from clicks import HISTORY, SIZE, held_out, sequences, training

    features = feature_map_of(SIZE, HISTORY)
    np.savez("training.npz", **training)
    np.savez("held_out.npz", **held_out)
    # The npz loader, since the csv and parquet ones start Ray.
    batches, validation = RankDataLoader(
        features, "train", "training.npz", "held_out.npz", batch_size=256, num_workers=0
    )

    model = DIN(features, embedding_regularizer=1e-6)
    attach(model, "item", sequences)
    model.fit(batches, epochs=2, validation_data=validation)

    auc = model.evaluate(validation)["AUC"]
    print(f"Validation AUC on simulated clicks: {auc:.3f}")
