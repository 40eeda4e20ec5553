"""All that training produces, and the files that hold it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from safetensors.numpy import load, save

from graphrec import __version__
from graphrec.config import Config
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import Vocabulary
from graphrec.graph.interest_graph import InterestGraph


@dataclass(frozen=True)
class Summary:
    """How training went. With no validation there is no AUC."""

    epochs: float
    split: str | None
    validation_auc: float | None
    repeat_rate: float


@dataclass(frozen=True, eq=False)
class Trained:
    """`vectors` is the embedding's output, which is all that answering needs of it.

    The embedding's own parameters stay in `weights`, so that training can go on.
    """

    config: Config
    summary: Summary
    log: Interactions
    graph: InterestGraph
    weights: dict[str, np.ndarray]
    vectors: np.ndarray

    def write(self, folder: Path) -> None:
        log, graph = self.log, self.graph
        about = {
            "graphrec": __version__,
            "config": self.config.model_dump(mode="json"),
            "summary": asdict(self.summary),
        }
        (folder / "model.json").write_text(json.dumps(about, indent=2) + "\n")
        for name, vocabulary in (("users", log.users), ("items", log.items)):
            parquet.write_table(pa.table({"id": vocabulary.ids}), folder / f"{name}.parquet")
        arrays = {
            "histories": {**_parts(log.sequences), **log.fields},
            "graph": {**_parts(graph.neighbours), "weights": graph.weights},
            "weights": self.weights,
            "vectors": {"items": self.vectors},
        }
        for name, tensors in arrays.items():
            (folder / f"{name}.safetensors").write_bytes(save(tensors))

    @classmethod
    def read(cls, folder: Path) -> "Trained":
        about = json.loads((folder / "model.json").read_bytes())
        users, items = (
            Vocabulary(parquet.ParquetFile(folder / f"{name}.parquet").read()["id"])
            for name in ("users", "items")
        )
        histories, edges, weights, vectors = (
            load((folder / f"{name}.safetensors").read_bytes())
            for name in ("histories", "graph", "weights", "vectors")
        )
        sequences = Ragged(histories.pop("values"), histories.pop("offsets"))
        return cls(
            Config.parse(about["config"]),
            Summary(**about["summary"]),
            Interactions(users, items, sequences, histories),
            InterestGraph(Ragged(edges["values"], edges["offsets"]), edges["weights"], len(items)),
            weights,
            vectors["items"],
        )


def _parts(lists: Ragged) -> dict[str, Any]:
    return {"values": lists.values, "offsets": lists.offsets}
