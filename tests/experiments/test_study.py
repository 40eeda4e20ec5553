from dataclasses import astuple, replace
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import graphrec
from graphrec import GraphrecError
from graphrec.data.splits import split, with_fewer_users
from graphrec.evaluation.intervals import Gain
from graphrec.experiments.report.facts import ReportFacts
from graphrec.experiments.results import Cell
from graphrec.experiments.runs import run
from graphrec.models.resolve import resolve
from graphrec.tasks import run_serially

HOSTILE = "<script>alert(1)</script> & $\\x$"


@pytest.fixture(autouse=True)
def _a_quick_map(monkeypatch):
    monkeypatch.setattr("graphrec.experiments.report.figures._ITEMS_PER_DOMAIN", 3)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_a_study_continues_where_it_stopped_and_reports(log_without_repeats, quick, tmp_path):
    done, log = [], log_without_repeats

    def stopping(work, shared, tasks, ordered):
        for each in run_serially(work, shared, tasks, ordered=ordered):
            done.append(each[0].identity)
            yield each
            if len(done) == 5:
                raise KeyboardInterrupt

    def study():
        options = {"config": quick, "cache": tmp_path, "spread": stopping}
        return graphrec.study(
            log, "pnn", "res-attention", seeds=1, report=tmp_path / "r.html", **options
        )

    with pytest.raises(KeyboardInterrupt):
        study()
    found = study()
    assert len(done) == len(set(done)) == 3 + 6 + 2 * 4

    cells = {cell.embedding: cell.metrics["auc"] for cell in found.comparison.cells}
    assert list(cells) == ["plain", "res-attention", "plain, 16 wide"]
    scales, _, penalties = zip(
        *map(astuple, found.sweeps.by_residual["res-attention"]), strict=True
    )
    assert sorted(penalties) == list(penalties) and scales[0] > 10 * scales[-1]
    least, *_, whole = found.sweeps.by_share["res-attention"]
    assert least.auc < whole.auc == cells["res-attention"]
    plain, res, _ = found.tightness
    assert np.median(res.radii) < np.median(plain.radii)

    page = Page(tmp_path / "r.html")
    assert found.verdict in page.texts and found.verdict.startswith("Use res-attention in pnn")
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"] * 6


@pytest.mark.parametrize("model", ["pnn", "dssm", "graph"])
def test_a_comparisons_report_keeps_ids_and_titles_as_text(model, simulator, quick, tmp_path):
    events = next(simulator.tables()).to_pandas()
    events["item"] += "<b>"
    titles = pd.DataFrame({"item": events["item"].unique()[::2], "title": HOSTILE})
    config = {"training.epochs": 1, "split": "last", "items.features": ""}
    path = tmp_path / "r.html"
    embeddings, config = (None, {}) if model == "graph" else ("plain,res", config)
    graphrec.compare(events, model, embeddings, items=titles, seeds=1, report=path, config=config)
    page = Page(path)
    assert not {"script", "b"} & {*page.tags}
    assert (
        (HOSTILE in page.texts) == any(t.endswith("<b>") for t in page.texts) == (model != "graph")
    )


def test_details_change_no_result(log, quick):
    parts, config = split(log, "last"), resolve(quick)
    plain, detailed = (run(parts, config, False, detailed=each) for each in (False, True))
    np.testing.assert_array_equal(plain.scores, detailed.scores)
    epochs, training, test = detailed.details["curves"].T
    assert detailed.epochs in epochs and training[-1] < min(training[0], test[-1])


def test_fewer_users_are_a_subset_under_the_same_indices(log):
    few, more = (with_fewer_users(log, share).sequences for share in (0.1, 0.5))
    assert np.count_nonzero(few.lengths) == pytest.approx(len(log.users) / 10, abs=1)
    for user in np.flatnonzero(few.lengths):
        assert few[user].tolist() == more[user].tolist() == log.sequences[user].tolist()


@pytest.mark.parametrize(
    ("validation", "gain", "verdict"),
    [
        (0.8, Gain(0.02, 0.01, 0.03), "Use res in din: test AUC 0.9000, which is +0.0200"),
        (0.8, Gain(0.01, -0.01, 0.03), "cannot be told from no gain"),
        (0.8, Gain(-0.02, -0.03, -0.01), "so keep the plain table"),
        (0.6, Gain(0.02, 0.01, 0.03), "Keep the plain table"),
    ],
)
def test_the_verdict_is_picked_on_validation_and_says_how_sure_it_is(validation, gain, verdict):
    plain = Cell("din", "plain", {"auc": 0.7}, "auc", [0.7], None, None, 0.7, 1, 1)
    res = replace(plain, embedding="res", metrics={"auc": 0.9}, gain=gain, validation=validation)
    runs = {("din", "plain"): [], ("din", "res"): []}
    for floor in (0.5, 0.95):
        comparison = SimpleNamespace(cells=[plain, res], popularity={"auc": floor})
        found = ReportFacts(comparison, runs, None, None).verdict
        assert verdict in found and ("popularity" in found) == (floor == 0.95)


def test_auc_by_popularity_is_among_items_of_one_band(log):
    parts = split(log, "user")
    pairs = parts.test.pairs.examples
    scores = np.random.default_rng(0).normal(size=pairs.candidates.shape) + pairs.labels()
    cell = Cell("din", "plain", {}, "auc", [], None, None, 0, 0, 0)
    runs = {("din", "plain"): [SimpleNamespace(scores=scores)]}
    bands, found = ReportFacts(SimpleNamespace(cells=[cell]), runs, parts, None).by_popularity()
    counts = parts.train.item_counts[pairs.candidates]
    rows = (counts >= 10) & (counts < 30) & (pairs.candidates >= 0)
    expected = roc_auc_score(pairs.labels()[rows], scores[rows])
    assert found["plain"][bands.index("10–29")] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"model": "dssm"}, "takes a ranker"), ({"report": "a.csv"}, "ends in .html")],
)
def test_a_study_is_refused_before_it_reads_anything(options, cause):
    with pytest.raises(GraphrecError, match=cause):
        graphrec.study("no such file", **options)


def test_a_file_of_vectors_is_checked_before_any_run(log, tmp_path):
    (tmp_path / "res-own.txt").write_text("1 2\nstranger 1 0\n")
    with pytest.raises(GraphrecError, match="match no item"):
        graphrec.study(log, "pnn", ["res", tmp_path / "res-own.txt"], spread=None)
