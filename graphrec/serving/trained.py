"""All that training produces, and the files that hold it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import parquet
from safetensors.numpy import load, save

from graphrec import __version__
from graphrec.config import Config
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import Vocabulary
from graphrec.graph.interest_graph import InterestGraph
from graphrec.recall.arrays import Arrays, pack_edges, unpack_edges

if TYPE_CHECKING:
    from graphrec.data.profiles import Profiles


@dataclass(frozen=True)
class Summary:
    """How training went. `validation` is the `metric` on the `split`, if events were held out."""

    epochs: float
    split: str | None
    metric: str
    validation: float | None
    repeat_rate: float
    gives_probabilities: bool


@dataclass(frozen=True, eq=False)
class Trained:
    """`arrays` also keeps an embedding's own parameters, so that training can go on."""

    config: Config
    summary: Summary
    log: Interactions
    graph: InterestGraph
    arrays: Arrays
    titles: pa.Array | None
    profiles: "Profiles | None"

    def write(self, folder: Path) -> None:
        log, graph = self.log, self.graph
        about = {
            "graphrec": __version__,
            "config": self.config.model_dump(mode="json"),
            "summary": asdict(self.summary),
            "has_profiles": self.profiles is not None,
        }
        (folder / "model.json").write_text(json.dumps(about, indent=2) + "\n")
        titles = {} if self.titles is None else {"title": self.titles}
        parquet.write_table(pa.table({"id": log.users.ids}), folder / "users.parquet")
        parquet.write_table(pa.table({"id": log.items.ids, **titles}), folder / "items.parquet")
        if self.profiles:
            self.profiles.write(folder)
        sequences = {"values": log.sequences.values, "offsets": log.sequences.offsets}
        arrays = {
            "histories": sequences | log.fields,
            "graph": pack_edges(graph.neighbours, graph.weights),
            "model": self.arrays,
        }
        for name, tensors in arrays.items():
            (folder / f"{name}.safetensors").write_bytes(save(tensors))

    @classmethod
    def read(cls, folder: Path) -> "Trained":
        about = json.loads((folder / "model.json").read_bytes())
        users, items = (
            parquet.ParquetFile(folder / f"{name}.parquet").read() for name in ("users", "items")
        )
        histories, graph, arrays = (
            load((folder / f"{name}.safetensors").read_bytes())
            for name in ("histories", "graph", "model")
        )
        sequences = Ragged(histories.pop("values"), histories.pop("offsets"))
        edges = unpack_edges(graph)
        return cls(
            Config.parse(about["config"]),
            Summary(**about["summary"]),
            Interactions(Vocabulary(users["id"]), Vocabulary(items["id"]), sequences, histories),
            InterestGraph(edges.items, edges.scores, len(items)),
            arrays,
            items["title"].combine_chunks() if "title" in items.column_names else None,
            _profiles(folder) if about["has_profiles"] else None,
        )


def _profiles(folder: Path) -> "Profiles":
    from graphrec.data.profiles import Profiles  # a model without them needs no scipy.sparse

    return Profiles.read(folder)
