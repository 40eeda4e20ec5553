"""All that training produces, and the files that hold it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from pydantic_core import to_jsonable_python

from graphrec.config import Config, ReadSettings
from graphrec.data.interactions import Interactions
from graphrec.files import read_arrays, write_arrays
from graphrec.graph.csr import CsrMatrix
from graphrec.graph.interest_graph import InterestGraph
from graphrec.persistence.log_files import read_log, write_log
from graphrec.persistence.migrations import POPULARITY, upgrade_format_1
from graphrec.persistence.tombstones import Tombstones
from graphrec.recall.arrays import Arrays
from graphrec.version import __version__


@dataclass(frozen=True)
class Summary:
    """Facts about how a model was trained.

    Attributes:
        validation: the value of `metric` on the `split`, or None if no events were held out.
        repeat_rate: the training log's, which decides whether seen items are recommended.
        gives_probabilities: whether it is a ranker trained on real negatives without weights.
        updates: the number of updates since it was trained.
        drift: events added or removed since the embedding's graph was last built.
    """

    epochs: float
    split: str | None
    metric: str
    validation: float | None
    repeat_rate: float
    gives_probabilities: bool
    latest_time: float | None
    updates: int = 0
    drift: int = 0


@dataclass(frozen=True, eq=False)
class Artifact:
    """A trained model, with everything that is needed to serve it and to update it.

    Attributes:
        arrays: what the model's recipe opens. They include the embedding's own parameters, so that
            an update can continue training.
        titles: [items] each item's title or null, or None if there are no titles.
    """

    config: Config
    summary: Summary
    log: Interactions
    graph: InterestGraph
    arrays: Arrays
    titles: pa.Array | None
    tombstones: Tombstones

    @property
    def title_table(self) -> pa.Table | None:
        """A table of `id` and `title` for every id that has a title, or None if there are none."""
        if self.titles is None:
            return None
        own = pa.table({"id": self.log.items.ids, "title": self.titles})
        others = self.log.features.titles
        return own.drop_null() if others is None else pa.concat_tables([own.drop_null(), others])

    @property
    def popularity(self) -> np.ndarray:
        """The [items] scores for a request with an empty history."""
        return self.arrays[POPULARITY]

    def titles_at(self, items: np.ndarray) -> list[str | None]:
        return [None] * len(items) if self.titles is None else self.titles.take(items).to_pylist()

    def write(self, folder: Path) -> None:
        about = {
            "graphrec": __version__,
            "config": self.config.model_dump(mode="json"),
            "given": to_jsonable_python(self.config.given, fallback=str),
            "summary": asdict(self.summary),
            "has_titles": self.titles is not None,
        }
        (folder / "model.json").write_text(json.dumps(about, indent=2) + "\n")
        self.tombstones.write(folder)
        write_log(self.log, folder)
        if self.titles is not None:
            parquet.write_table(pa.table({"title": self.titles}), folder / "titles.parquet")
        write_arrays(self.graph.edges.to_arrays(), folder / "graph.safetensors")
        write_arrays(self.arrays, folder / "model.safetensors")

    @classmethod
    def read(cls, folder: Path, mapped: bool = False) -> "Artifact":
        """Read one version's folder. With `mapped`, large arrays are memory-mapped."""
        about = json.loads((folder / "model.json").read_bytes())
        settings = ReadSettings(**about["config"]["read"])
        log = read_log(folder, settings.model_dump(mode="json", exclude_defaults=True), mapped)
        arrays = read_arrays(folder / "model.safetensors", mapped)
        if "given" not in about:
            upgrade_format_1(about, log, arrays)
        edges = CsrMatrix.from_arrays(read_arrays(folder / "graph.safetensors", mapped))
        titles = None
        if about["has_titles"]:
            titles = parquet.ParquetFile(folder / "titles.parquet").read()["title"].combine_chunks()
        config = Config.parse(about["config"] | {"given": about["given"]})
        graph = InterestGraph(edges, len(log.items))
        summary = Summary(**about["summary"])
        return cls(config, summary, log, graph, arrays, titles, Tombstones.read(folder))
