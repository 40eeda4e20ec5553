import re

import numpy as np
import pytest

import graphrec
from graphrec import GraphrecError
from graphrec.data.ragged import Ragged
from graphrec.data.splits import hold_out_latest
from graphrec.models.resolve import resolve

BRIEF = {"embedding.dim": 8, "training.epochs": 2}


def test_the_reranker_learns_from_retrievers_that_did_not_see_its_targets(log_of, caplog):
    """Last items are random, so only hindsight could put them among so few candidates."""
    rng = np.random.default_rng(0)
    log = log_of({user: rng.choice(2000, 5, replace=False) for user in range(2000)})
    with caplog.at_level("INFO", "graphrec"):
        model = graphrec.train(log, config={**BRIEF, "model.candidates": 10})
    assert int(re.search(r"after (\d+)% of", caplog.text)[1]) <= 3
    assert model.summary.validation < 0.02
    # The retrievers that answer have seen every event.
    history = log.sequences[0]
    assert (
        model.retriever.edges.at(Ragged.from_matrix(np.full((len(log.items), 1), history[-1])))[
            history[-2]
        ]
        > 0
    )


def test_the_latest_events_are_one_each_and_at_most_a_tenth(log_of, histories_of):
    log = log_of({"short": "ab", "some": "abc", "many": range(50), "most": range(200)})
    earlier, latest = hold_out_latest(log, wanted=30)
    lengths = {user: len(items) for user, items in histories_of(earlier).items()}
    assert lengths == {"short": 2, "some": 2, "many": 45, "most": 190}
    assert len(latest) == 16
    assert len(hold_out_latest(log, wanted=2)[1]) == 2


def test_the_reranker_learns_which_retriever_to_trust(log_of):
    """The next item is the one after the latest on a ring, which popularity knows nothing of."""
    rng = np.random.default_rng(0)
    starts = rng.integers(100, size=1500)
    log = log_of({user: (start + np.arange(5)) % 100 for user, start in enumerate(starts)})
    settings = {"model.retrievers": "popular,graph-wide,graph-next", "split": "last"}
    cells = graphrec.compare(log, ["pipeline"], seeds=1, config=settings).cells
    wide = graphrec.compare(log, ["graph-wide"], seeds=1).cells
    assert cells[0].metrics["ndcg@10"] > 0.99 > 0.9 > wide[0].metrics["ndcg@10"]


def test_where_users_repeat_their_own_items_are_candidates(log_of):
    rng = np.random.default_rng(0)
    picks = {user: rng.integers(3000, size=5) for user in range(1500)}
    log = log_of({user: [*items, items[0]] for user, items in picks.items()})
    model = graphrec.train(log, config={"model.retrievers": ["popular"], "model.candidates": 5})
    assert model.recommend(history=picks[0], k=1)[0].item == str(picks[0][0])


@pytest.mark.parametrize("histories", [{"u": "ab"}, {"u": "aaa"}, {"u": "abc", "v": "d"}])
def test_the_default_model_trains_on_the_smallest_logs(log_of, histories):
    model = graphrec.train(log_of(histories))
    found = model.recommend("u", include_seen=True)
    assert len(found) == len(model.items)
    assert np.isfinite([each.score for each in found]).all()


def test_single_events_have_no_next_item(log_of):
    with pytest.raises(GraphrecError, match=r"no user has two events.*popular"):
        graphrec.train(log_of({"u": "a", "v": "b"}))


def test_a_parts_settings_are_checked_used_and_saved(log):
    settings = {"model.retrievers": ["swing", "sasrec"], "model.parts.swing.neighbours": 2}
    model = graphrec.train(log, config={**BRIEF, **settings})
    assert model.retriever.edges.items.lengths.max() == 2
    assert model.config.model.settings["parts"]["sasrec"]["layers"] == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.parts.graph.windw": 2}, "did you mean 'model.parts.graph.window'"),
        ({"model.parts.sasrec.layers": 1}, "unknown part of the pipeline 'sasrec'"),
        ({"model.retrievers": ["din"]}, "unknown retriever 'din'"),
        ({"model.retrievers": ["pipeline"]}, "one of its own"),
        ({"model.retrievers": []}, "model.retrievers cannot be"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(GraphrecError, match=message):
        resolve(settings)


@pytest.mark.parametrize("name", ["pipeline", "graph"])
def test_users_who_have_had_every_item_still_count(log_of, name):
    rng = np.random.default_rng(0)
    log = log_of({user: [*range(8), *rng.integers(8, size=8).repeat(5)] for user in range(60)})
    result = graphrec.compare(log, [name], seeds=1, config=BRIEF if name != "graph" else {})
    assert result.events["test"] == 60
    assert result.cells[0].metrics["mrr@10"] > 0.85
    with pytest.raises(GraphrecError, match="for a ranker negatives too"):
        graphrec.compare(log_of(dict.fromkeys(range(9), "abc")), ["din"])


def test_an_untrained_reranker_is_reported(log_of, caplog):
    graphrec.train(log_of({"u": "ab", "v": "bc"}))
    assert "too few events to train the re-ranker" in caplog.text
