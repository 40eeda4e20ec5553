"""The facts of a report, worked out from finished runs."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from graphrec.config import Config
from graphrec.data.io.catalogue import titles_of
from graphrec.data.splits import Split
from graphrec.evaluation.geometry import envelope_radii, interest_sequences, log10_bound, rms_radius
from graphrec.evaluation.metrics import auc
from graphrec.experiments.results import Cell, Comparison
from graphrec.experiments.runs import Run
from graphrec.graph.domains import find_domains
from graphrec.graph.spectral import unit
from graphrec.models.training_data import TrainingData
from graphrec.recall.popularity import Popular

BASELINE = "plain"
_BAND_STARTS = (0, 1, 3, 10, 30, 100, 300, 1000, 10_000)
_MIN_BAND_ROWS = 50
_SAMPLE_ITEMS, _NEIGHBOURS = 6, 4


@dataclass(frozen=True)
class Point:
    x: float
    auc: float
    l2: float | None


@dataclass(frozen=True)
class Sweeps:
    """For each embedding, test AUC against ‖R‖ / ‖g(Z)·C‖, and against the share of users kept."""

    by_residual: dict[str, list[Point]]
    by_share: dict[str, list[Point]]


@dataclass(frozen=True)
class Tightness:
    """`radii` are the domains' envelopes over the spread of all vectors; `r_max` is not scaled."""

    embedding: str
    radii: list[float]
    r_max: float
    log10_bound: float | None
    loss_gap: float | None  # test less training loss, where training stopped


@dataclass(frozen=True, eq=False)
class ReportFacts:
    """Beyond the table, it is all about the model of the best cell, and mostly its first seed."""

    comparison: Comparison
    runs: dict[tuple[str, str], list[Run]]
    parts: Split
    config: Config
    sweeps: Sweeps | None = None

    @cached_property
    def best(self) -> Cell:
        """By validation. Metrics do not compare, so rankers come before retrievers."""
        cells = self.comparison.cells
        return max(cells, key=lambda cell: (cell.metric == "auc", cell.validation))

    @cached_property
    def rivals(self) -> dict[str, list[Run]]:
        return {name: runs for (model, name), runs in self.runs.items() if model == self.best.model}

    @property
    def verdict(self) -> str:
        best, floor = self.best, self.comparison.popularity[self.best.metric]
        remarks = [self._finding]
        if floor > best.metrics[best.metric]:
            remarks.append(f"Yet popularity alone scores higher, {floor:.4f}.")
        if any(cell.metric != best.metric for cell in self.comparison.cells):
            remarks.append("Retrievers are judged by another metric, in the table.")
        return " ".join(remarks)

    @property
    def _finding(self) -> str:
        best, metric = self.best, self.best.metric.upper()
        winner = f"{best.embedding} in {best.model}" if best.embedding else best.model
        figure = f"test {metric} {best.metrics[best.metric]:.4f}"
        if best.embedding == BASELINE and len(self.rivals) > 1:
            reason = f"nothing beat it in {best.model} on validation"
            return f"Keep the plain table: {reason} ({figure})."
        if best.gain is None:
            return f"{winner} did best on validation, with {figure}; no gain was measured."
        gain, seeds = best.gain, len(best.by_seed)
        sources = f"users and {seeds} seeds" if seeds > 1 else "users, with one seed"
        interval = f"95% interval {gain.low:+.4f} to {gain.high:+.4f}, over {sources}"
        size = f"{gain.mean:+.4f} against a plain table ({interval})"
        if gain.low > 0:
            return f"Use {winner}: {figure}, which is {size}."
        ending = "so keep the plain table" if gain.high < 0 else "which cannot be told from no gain"
        return f"{winner} did best on validation, but has {figure}: {size}, {ending}."

    @cached_property
    def domains(self) -> np.ndarray:
        """From the paper's graph, whatever the embeddings used."""
        data = TrainingData(self.parts.train, Config(seed=self.config.seed))
        return find_domains(data.graph, seed=self.config.seed)

    @cached_property
    def shown(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Items and their vectors: of the plain table, and of the best other embedding."""
        cells = [c for c in self.comparison.cells if c.model == self.best.model and c.embedding]
        others = [each for each in cells if not each.embedding.startswith(BASELINE)] or cells
        names = [BASELINE, *(c.embedding for c in sorted(others, key=lambda c: -c.validation)[:1])]
        details = {name: self.rivals[name][0].details for name in names if name in self.rivals}
        return {name: (d["items"], d["vectors"]) for name, d in details.items() if "items" in d}

    @cached_property
    def tightness(self) -> list[Tightness]:
        found, log = [], self.parts.train
        histories = log.sequences.latest(50)
        patterns = (self.domains.max() + 1) * interest_sequences(histories, self.domains)
        for name, (run, *_) in self.rivals.items():
            if "vectors" not in (details := run.details):
                continue
            vectors = details["vectors"]
            if not len(radii := envelope_radii(vectors, self.domains[details["items"]])):
                continue
            bound = gap = None
            if len(norms := details.get("norms", np.empty(0))):
                facts = (vectors.shape[1], histories.lengths.mean(), patterns, len(log.rows))
                bound = log10_bound(radii.max(), norms.mean() ** len(norms), *facts)
            if len(curves := details["curves"]):
                _, training, test = curves[np.abs(curves[:, 0] - run.epochs).argmin()]
                gap = float(test - training)
            relative = (radii / (rms_radius(vectors) or 1)).tolist()
            found.append(Tightness(name, relative, float(radii.max()), bound, gap))
        return found

    def by_popularity(self) -> tuple[list[str], dict[str, list[float]]]:
        """Bands of items by their training events, and each embedding's AUC within each."""
        pairs = self.parts.test.pairs.examples
        labels = pairs.labels().ravel()
        counts = Popular(self.parts.train.item_counts).predict(pairs).ravel()
        bands, titles = np.searchsorted(_BAND_STARTS, counts, side="right") - 1, []
        figures: dict[str, list[float]] = {name: [] for name in self.rivals}
        for band, (start, stop) in enumerate(pairwise((*_BAND_STARTS, 0))):
            rows = bands == band
            if min(labels[rows].sum(), (1 - labels[rows]).sum()) < _MIN_BAND_ROWS:
                continue
            span = f"{start:,}–{stop - 1:,}" if stop else f"{start:,}+"
            titles.append("0" if stop == 1 else span)
            for name, runs in self.rivals.items():
                each = [auc(labels[rows], run.scores.ravel()[rows]) for run in runs]
                figures[name].append(float(np.mean(each)))
        return titles, figures

    def neighbours(self) -> list[tuple[str, int, list[list[str]]]]:
        """Items from popular to rare: the name, the events, and the nearest in each of `shown`."""
        if not self.shown:
            return []
        log, (items, _) = self.parts.train, next(iter(self.shown.values()))
        titles = titles_of(log.features.titles, log.items)

        def named(item: int) -> str:
            title = None if titles is None else titles[item].as_py()
            return title or log.items.ids[item].as_py()

        directions, found = [unit(vectors) for _, vectors in self.shown.values()], []
        for row in np.unique(np.geomspace(1, len(items) * 0.7, _SAMPLE_ITEMS).astype(int) - 1):
            orders = (np.argsort(-(each @ each[row]), kind="stable") for each in directions)
            lists = [[named(i) for i in items[o[o != row][:_NEIGHBOURS]].tolist()] for o in orders]
            found.append((named(int(items[row])), int(log.item_counts[items[row]]), lists))
        return found
