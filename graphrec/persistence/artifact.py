"""All that training produces, and the files that hold it."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from graphrec import __version__
from graphrec.config import Config
from graphrec.data.interactions import Interactions
from graphrec.files import read_arrays, write_arrays
from graphrec.graph.interest_graph import InterestGraph
from graphrec.persistence.log_files import read_log, write_log
from graphrec.persistence.tombstones import Tombstones
from graphrec.recall.arrays import Arrays, pack_edges, unpack_edges

POPULARITY = "popularity"  # the name of that array


@dataclass(frozen=True)
class Summary:
    """How training went. `validation` is the `metric` on the `split`, if events were held out."""

    epochs: float
    split: str | None
    metric: str
    validation: float | None
    repeat_rate: float
    gives_probabilities: bool
    updates: int = 0
    drift: int = 0  # events added or removed since the embedding's graph was made anew


@dataclass(frozen=True, eq=False)
class Artifact:
    """`arrays` also keeps an embedding's own parameters, so that training can go on."""

    config: Config
    summary: Summary
    log: Interactions
    graph: InterestGraph
    arrays: Arrays
    titles: pa.Array | None
    tombstones: Tombstones

    @property
    def titled(self) -> pa.Table | None:
        """The ids that have a title, with it."""
        if self.titles is None:
            return None
        own, others = (
            pa.table({"id": self.log.items.ids, "title": self.titles}),
            self.log.features.titles,
        )
        return own.drop_null() if others is None else pa.concat_tables([own.drop_null(), others])

    @cached_property
    def popularity(self) -> np.ndarray:
        """The scores of the items for an empty history. Format 1 took plain counts."""
        saved = self.arrays.get(POPULARITY)
        return self.log.item_counts if saved is None else saved

    def write(self, folder: Path) -> None:
        about = {
            "graphrec": __version__,
            "config": self.config.model_dump(mode="json"),
            "summary": asdict(self.summary),
            "has_titles": self.titles is not None,
        }
        (folder / "model.json").write_text(json.dumps(about, indent=2) + "\n")
        self.tombstones.write(folder)
        write_log(self.log, folder)
        if self.titles is not None:
            parquet.write_table(pa.table({"title": self.titles}), folder / "titles.parquet")
        write_arrays(
            pack_edges(self.graph.neighbours, self.graph.weights), folder / "graph.safetensors"
        )
        write_arrays(self.arrays, folder / "model.safetensors")

    @classmethod
    def read(cls, folder: Path, mapped: bool = False) -> "Artifact":
        about = json.loads((folder / "model.json").read_bytes())
        config = Config.parse(about["config"])
        log = read_log(folder, config.read.model_dump(mode="json", exclude_defaults=True), mapped)
        edges = unpack_edges(read_arrays(folder / "graph.safetensors", mapped))
        titles = None
        if about["has_titles"]:
            titles = parquet.ParquetFile(folder / "titles.parquet").read()["title"].combine_chunks()
        return cls(
            config,
            Summary(**about["summary"]),
            log,
            InterestGraph(edges.items, edges.scores, len(log.items)),
            read_arrays(folder / "model.safetensors", mapped),
            titles,
            Tombstones.read(folder),
        )
