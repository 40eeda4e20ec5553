"""Duplicates, returns, clicks on impressions and new ratings, in training and in updates."""

from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrec
from graphrec import GraphrecError
from graphrec.data.splits import split

NOON, DAY = 1_700_000_000, 86_400
MIDNIGHT = NOON - NOON % DAY


def frame(rows, columns="user item time"):
    return pd.DataFrame(rows, columns=columns.split())


def items_for(model, user, **options):
    return [each.item for each in model.recommend(user, **options)]


def noise(step, start):
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{item}", start + step * (n + user % 7))
        for user in range(400)
        for n, item in enumerate(rng.choice(300, 8, replace=False))
    ]
    return frame(rows)


def test_a_bot_decides_nothing_in_training_or_in_an_update(tmp_path):
    people, bot = noise(1, NOON), frame([("bot", "i1", NOON + n) for n in range(5000)])
    assert not graphrec.train(pd.concat([people, bot]), "graph").recommends_seen
    before = graphrec.train(people, "graph", output=tmp_path)
    bots = pd.concat(bot[:30].assign(user=f"bot{n}") for n in range(400))
    graphrec.update(tmp_path, bots)
    after = graphrec.load(tmp_path)
    assert not after.recommends_seen
    assert not {*items_for(after, "u3")} & {*people.item[people.user == "u3"]}
    assert after.summary.repeat_rate == before.summary.repeat_rate == 0
    assert "i1" not in (item for item, _ in after.similar("i1"))


def test_rows_equal_in_every_column_count_once(caplog):
    clean = noise(61, NOON)
    log = graphrec.read(pd.concat([clean, clean.sample(frac=0.15, random_state=0)]))
    assert log.fingerprint() == graphrec.read(clean).fingerprint()
    assert "count once: 480." in caplog.text
    lines = frame(
        [("u", "a", NOON, 1), ("u", "a", NOON, 2), ("u", "a", NOON, 2)], "user item time line"
    )
    assert len(graphrec.read(lines)) == 2


@pytest.mark.parametrize("start", [MIDNIGHT, MIDNIGHT - 3600, 0])
@pytest.mark.parametrize("kind", ["last", "time", "user"])
def test_rows_of_one_day_are_kept_and_are_never_each_others_target(start, kind):
    clean = noise(DAY, start)
    log = graphrec.read(doubled := pd.concat([clean, clean.sample(frac=0.3, random_state=0)]))
    assert (len(log), log.repeat_rate) == (len(doubled), 0)
    parts = split(log, kind)
    assert parts.train.sequences.count_distinct().sum() == len(parts.train)
    for examples in (parts.validation.examples, parts.test.examples):
        histories = examples.histories(99)
        assert not (histories.values == examples.candidates[histories.owners(), 0]).any()
    top = graphrec.train(log, "popular").recommend(history=[], k=1)[0]
    assert top.score == doubled.item.value_counts().max()


RATINGS = frame(
    [("ann", "tea", 5, 1), ("ann", "jam", 1, 2), ("ann", "oil", 5, 3), ("ann", "oil", 2, 4)]
    + [
        (user, item, 5, n)
        for user in ("bob", "cy")
        for n, item in enumerate(["tea", "jam", "oil", "pie"])
    ]
    + [("dee", "jam", 1, 1), ("dee", "pie", 1, 2), ("dee", "pie", 4, 3), ("eve", "jam", 2, 1)],
    "user item rating time",
)


def test_a_rated_item_is_seen_and_the_latest_rating_counts(tmp_path, histories_of):
    graphrec.train(RATINGS, "graph", config={"read.rating_above": 3}, output=tmp_path)
    model = graphrec.load(tmp_path)
    assert (histories_of(model.log)["ann"], histories_of(model.log)["dee"]) == (["tea"], ["pie"])
    everyone = pa.concat_tables(model.recommend_all()).to_pandas().groupby("user").item.agg(list)
    assert items_for(model, "ann") == everyone["ann"] == ["pie"]
    assert "jam" not in items_for(model, "eve") + everyone["eve"]
    assert "jam" in items_for(model, "ann", include_seen=True)
    graphrec.update(
        tmp_path, frame([("ann", "jam", 5, 9), ("ann", "tea", 1, 9)], "user item rating time")
    )
    assert graphrec.update(tmp_path, RATINGS).added_events == 0
    assert histories_of(graphrec.load(tmp_path).log)["ann"] == ["jam"]


def test_an_unclicked_impression_is_not_seen():
    shown = RATINGS.assign(click=RATINGS.rating > 3).drop(columns="rating")
    assert "jam" in items_for(graphrec.train(shown, "graph"), "ann")


def test_evaluation_leaves_out_what_was_disliked_by_then():
    rows = [
        (f"u{n}", item, rating, t)
        for n in range(9)
        for t, (item, rating) in enumerate([("hit", 1), ("a", 5), ("b", 5), ("c", 5)])
    ]
    rows += [(f"v{n}", item, 5, 0) for n in range(9) for item in ["hit", "c"][: 1 + n % 2]]
    log = graphrec.read(frame(rows, "user item rating time"), rating_above=3)
    (cell,) = graphrec.compare(log, "popular", seeds=1, config={"split": "last"}).cells
    assert cell.metrics["ndcg@10"] == 1


@pytest.mark.parametrize("delay", [0, 30, None])
def test_a_click_turns_its_impression_positive(delay, tmp_path):
    shown = frame(
        [(f"u{n}", f"i{n % 3}", NOON + 100 * n, "impression", "top") for n in range(40)],
        "user item time event slot",
    )
    clicks = shown[::2].assign(event="click", time=shown.time + (delay or 0), slot=None)
    rows = pd.concat([shown, clicks, clicks.assign(time=clicks.time + (delay or 0))])
    log = graphrec.read(
        rows.drop(columns="time") if delay is None else rows[::-1], features=["slot"]
    )
    assert (len(log.rows), len(log), log.rows.weight) == (40, 20, None)
    assert set(log.rows.columns["slot"].to_pylist()) == {"top"}


def test_a_click_may_come_in_a_later_update_but_not_days_later(tmp_path):
    columns = "user item time event"
    first = frame(
        [("u", "a", NOON, "impression"), ("u", "b", NOON, "impression"), ("v", "a", NOON, "click")],
        columns,
    )
    graphrec.train(first, "graph", output=tmp_path)
    later = frame([("u", "a", NOON + 9, "click"), ("u", "b", NOON + 3 * DAY, "click")], columns)
    assert [graphrec.update(tmp_path, each).added_events for each in (later, later, first)] == [
        2,
        0,
        0,
    ]
    assert graphrec.load(tmp_path).log.rows.label.tolist() == [True, False, True, True]


SALE = st.tuples(
    st.sampled_from("ab"), st.sampled_from("xyz"), st.sampled_from([1, 2, 5, -1, -2, -5])
)


@given(st.lists(SALE, max_size=20), st.integers(1, 20))
def test_returns_cancel_the_latest_purchases_whenever_they_arrive(sales, cut):
    rows = [
        (user, item, NOON + n, count)
        for n, (user, item, count) in enumerate([("c", "x", 1), *sales])
    ]
    units = []  # one entry for each unit that is still owned
    for user, item, time, count in rows:
        units += [(user, item, time)] * count
        for unit in [unit for unit in units if unit[:2] == (user, item)][count:] * (count < 0):
            units.remove(unit)
    table, options = frame(rows, "user item time qty"), {"read.columns.weight": "qty"}
    with TemporaryDirectory() as folder:
        graphrec.train(table[:cut], "popular", config=options, output=folder)
        graphrec.update(folder, table)
        log = graphrec.load(folder).log
    left = pd.Series(units).value_counts().sort_index(key=lambda keys: keys.map(lambda k: k[2]))
    order, ratios = np.argsort(log.positives.time), left / left.quantile(0.5, "lower")
    assert log.positives.time[order].tolist() == [time for *_, time in left.index]
    weights = log.positives.filled("weight")[order]
    np.testing.assert_allclose(weights, 5 * ratios / (ratios + 4), 1e-4)


@pytest.mark.parametrize("name", ["Quantity", "qty_sold", "units"])
@pytest.mark.parametrize("returned", ["-1200", '"-1,200"', "(1200)", '"-1.200,0"'])
def test_a_quantity_with_negatives_needs_no_flag(name, returned, tmp_path, histories_of):
    (path := tmp_path / "a.csv").write_text(f"user,item,{name}\nu,a,{returned}\nu,a,1200\nu,b,1\n")
    assert histories_of(graphrec.read(path)) == {"u": ["b"]}
    assert histories_of(graphrec.read(path, columns={"weight": ""})) == {"u": [*"aab"]}


def test_a_return_reaches_a_model_that_had_none(tmp_path, histories_of):
    sold = frame([("u", "a", NOON, 3), ("u", "b", NOON, 1)], "user item time quantity")
    graphrec.train(sold, "graph", output=tmp_path)
    both = pd.concat([sold, frame([("u", "a", NOON + 5, -3)], "user item time quantity")])
    assert [graphrec.update(tmp_path, each).added_events for each in (both, both, sold)] == [
        1,
        0,
        0,
    ]
    assert histories_of(graphrec.load(tmp_path).log) == {"u": ["b"]}


def test_a_return_cancels_the_purchase_and_not_the_view_even_in_a_later_session(histories_of):
    rows = [("u", "a", NOON, "buy"), ("u", "a", NOON + 1, "view"), ("u", "a", NOON + DAY, "storno")]
    log = graphrec.read(
        frame(rows, "user item time event"), types={"storno": "return"}, session_gap=30
    )
    assert (histories_of(log), log.positives.time.tolist()) == ({"u#1": ["a"]}, [NOON + 1])


def test_a_held_out_return_changes_nothing_that_is_trained():
    sold = noise(61, NOON).assign(qty=1)
    last = sold[-50:].assign(time=NOON + DAY)
    returns = sold[:50].assign(time=NOON + DAY, qty=-1)
    logs = (
        graphrec.read(pd.concat([sold, each]), columns={"weight": "qty"})
        for each in (last, returns)
    )
    one, other = (split(log, "time").train for log in logs)
    assert one.fingerprint() == other.fingerprint()


def test_one_bulk_order_counts_for_more_but_cannot_dominate():
    rows = [(f"u{n}", "tea", 1) for n in range(6)] + [("u0", "jam", 80_000), ("u1", "oil", 1)]
    best = graphrec.train(frame(rows, "user item weight"), "popular").recommend(history=[])
    assert [item for item, _ in best] == ["tea", "jam", "oil"]


@pytest.mark.parametrize("name", ["popular", "graph", "swing", "ppr", "pnn", "dssm", "pipeline"])
def test_weights_reach_every_model(name):
    rows = [
        (f"{item}{n}", each, weight if each == item else 1)
        for item, weight in (("heavy", 20), ("light", 1))
        for n in range(150)
        for each in (f"other{n % 30}", "start", item)
    ]
    config = {"training.epochs": 20} if name in ("pnn", "dssm", "pipeline") else {}
    table = frame(rows, "user item weight")
    for rows, order in ((table, 1), (table.replace({"heavy": "light", "light": "heavy"}), -1)):
        model = graphrec.train(rows, name, config=config)
        scores = model.score(["x"] * 2, ["heavy", "light"], histories=[["other3", "start"]] * 2)
        assert order * (scores[0] - scores[1]) > 0.01 * abs(scores[0])


@pytest.mark.parametrize("name", ["popular", "swing", "graph"])
def test_the_half_life_reaches_every_count(name):
    rows = [(f"a{n}", item, NOON) for n in range(6) for item in ("start", "old")]
    rows += [(f"b{n}", item, NOON + 50 * DAY) for n in range(3) for item in ("start", "new")]
    for half_life, first in ((None, "old"), (10, "new")):
        model = graphrec.train(frame(rows), name, config={"graph.half_life": half_life})
        assert model.recommend(history=["start"])[0].item == first
        assert model.recommend(history=[], block=["start"])[0].item == first


@pytest.mark.parametrize(("step", "start"), [(1, NOON), (DAY, MIDNIGHT)])
def test_overlapping_exports_add_nothing_twice(step, start, tmp_path):
    rows = frame([("u", item, start + step * n) for n, item in enumerate("abcdef")])
    for day, part in enumerate([rows[:3], rows[2:5], rows[1:]]):
        part.assign(exported=day + 2).to_csv(tmp_path / f"day{day}.csv", index=False)
    every, model = tmp_path / "day*.csv", tmp_path / "model"
    assert len(graphrec.read(every)) == 6
    graphrec.train(tmp_path / "day0.csv", "graph", output=model)
    assert [graphrec.update(model, every).added_events for _ in range(3)] == [3, 0, 0]


@pytest.mark.parametrize(
    ("name", "values"), [("rating", (1, 5)), ("event", ("play", "view")), ("weight", (1, 3))]
)
def test_an_event_of_the_same_day_that_differs_is_added(name, values, tmp_path):
    first, second = (frame([("u", "a", "2024-05-01", v)], f"user item date {name}") for v in values)
    graphrec.train(first, "graph", output=tmp_path)
    assert [graphrec.update(tmp_path, each).added_events for each in (second, second, first)] == [
        1,
        0,
        0,
    ]


def test_a_log_of_nothing_but_returns_is_refused():
    with pytest.raises(GraphrecError, match="every row was returned"):
        graphrec.read(frame([("u", "a", 1), ("u", "a", -1)], "user item quantity"))


def test_a_partial_return_leaves_the_rest_whenever_it_comes(tmp_path, histories_of):
    sold = frame([("u", "a", NOON, 10), ("u", "b", NOON, 1)], "user item time sales_units")
    graphrec.train(sold, "graph", output=tmp_path)
    graphrec.update(tmp_path, frame([("u", "a", NOON + 5, -1)], "user item time sales_units"))
    assert histories_of(graphrec.load(tmp_path).log) == {"u": ["a", "b"]}
    rows = [("u", "v", 1, "view", 0), ("u", "a", 2, "buy", 5), ("u", "a", 3, "refund", 1)]
    typed = frame(rows, "user item time event quantity")
    for columns in ({}, {"weight": "quantity"}):
        assert histories_of(graphrec.read(typed, columns=columns)) == {"u": ["v", "a"]}


def test_a_dislike_holds_in_later_sessions():
    rows = RATINGS.assign(time=RATINGS.time * DAY)
    model = graphrec.train(graphrec.read(rows, rating_above=3, session_gap=30), "graph")
    assert "jam" not in items_for(model, "ann")


def test_orders_of_one_day_in_two_files_are_two_events(tmp_path):
    orders = frame([("u", "a", "2024-05-01", n) for n in (1, 2)], "user item date order_id")
    for n in (0, 1):
        orders[n : n + 1].to_csv(tmp_path / f"shop{n}.csv", index=False)
    assert len(graphrec.read(tmp_path / "shop*.csv")) == 2
    graphrec.train(tmp_path / "shop0.csv", "graph", output=(model := tmp_path / "model"))
    assert [graphrec.update(model, orders).added_events for _ in range(2)] == [1, 0]


def test_a_folder_named_for_a_removed_user_leaves_no_trace(tmp_path):
    for user in ("ann77", "bob"):
        (folder := tmp_path / "log" / f"user={user}").mkdir(parents=True)
        (folder / "a.csv").write_text("item,n\nx,5\ny,5\n")
    graphrec.train(tmp_path / "log", "graph", output=(model := tmp_path / "model"))
    graphrec.update(model, remove_users=["ann77"])
    assert not any(b"ann77" in each.read_bytes() for each in model.glob("*/*"))


@pytest.mark.parametrize(("name", "values"), [("event", ("view", "buy")), ("qty", (2, -2))])
def test_an_untimed_table_that_differs_in_one_column_is_new(name, values, tmp_path):
    first, second = (
        frame([("u", "a", v), ("u", "b", values[0])], f"user item {name}") for v in values
    )
    graphrec.train(first, "graph", output=tmp_path)
    assert [graphrec.update(tmp_path, each).added_events for each in (second, second)] == [2, 0]
