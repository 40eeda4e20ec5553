import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrec
from graphrec import GraphrecError
from graphrec.data.sampling.examples import Examples
from graphrec.data.splits import split


@pytest.fixture
def read(tmp_path):
    def from_text(text, name="log.csv", **options):
        (tmp_path / name).write_text(text)
        return graphrec.read(tmp_path / name, **options)

    return from_text


def rows_of(log, examples=None):
    """(history, item, label) for each row."""
    examples = Examples.for_training(log) if examples is None else examples
    histories, ids = examples.histories(100), np.array([*log.items.ids.to_pylist(), "?"])
    pairs = zip(examples.candidates[:, 0], examples.labels()[:, 0], strict=True)
    return [("".join(ids[histories[n]]), ids[item], y) for n, (item, y) in enumerate(pairs)]


@pytest.mark.parametrize(
    ("column", "cells", "options"),
    [
        ("clicked", ["1", "0", "true", "0"], {}),
        ("rating", ["4", "3", "3.5", "0"], {"rating_above": 3}),
        ("event_type", ["Click", "impression", "click", "IMPRESSION"], {}),
        ("action", ["1", "-1", "1", "-1"], {"types": {"-1": 0, "1": 1}}),
        ("action", ["buy", "view", "buy", "view"], {"types": {"view": 0}}),
    ],
)
def test_histories_and_the_graph_hold_only_positives(read, histories_of, column, cells, options):
    lines = [f"a,{item},{cell}" for item, cell in zip("wxyz", cells, strict=True)]
    log = read("\n".join([f"user,item,{column}", *lines]), **options)
    assert rows_of(log) == [("", "w", 1), ("w", "x", 0), ("w", "y", 1), ("wy", "z", 0)]
    assert histories_of(log) == {"a": ["w", "y"]}
    assert graphrec.InterestGraph.from_log(log).num_edges == 2


@given(st.lists(st.tuples(*map(st.sampled_from, ("ab", "vwxyz", range(5), (0, 1)))), max_size=25))
def test_a_rows_history_is_its_users_strictly_earlier_positives(rows):
    rows = [("a", "v", 0, 1), ("b", "w", 0, 0), *rows]
    log = graphrec.read(pd.DataFrame(rows, columns=["user", "item", "time", "label"]))
    rows.sort(key=lambda row: (row[0], row[2]))
    expected = [
        ("".join(i for u, i, t, y in rows if u == user and t < time and y), item, label)
        for user, item, time, label in rows
    ]
    assert rows_of(log) == expected


def test_event_types_weigh_rows_and_edges(read):
    text = "user,item,event\na,x,view\na,y,purchase\na,w,remove_from_cart\na,z,Add To Cart\n"
    log = read(text, types={"view": 0.5})
    assert (log.positives.weight.tolist(), log.has_real_negatives) == ([0.5, 4, 2], False)
    assert log.origin.rows_without_labels == 1
    Z = graphrec.InterestGraph.from_log(log).to_scipy().toarray()
    assert Z.tolist() == [[0, 4, 2], [0.5, 0, 2], [0.5, 4, 0]]


def test_rows_without_a_rating_are_counted_and_left_out(read):
    log = read("user,item,rating\na,x,5\na,y,\na,z,1\n", rating_above=3)
    assert (len(log.rows), log.origin.rows_without_labels) == (2, 1)


def test_a_label_that_is_always_one_leaves_negatives_to_be_sampled(read):
    assert not read("user,item,label\na,x,1\nb,y,1\n").has_real_negatives


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("user,item,click_flag\na,x,0\n", {}, "'click_flag' looks like a click label"),
        ("user,item,Y\na,x,1\na,y,-1\n", {}, "--columns label=Y"),
        ("user,item,ad_click\na,x,1\na,y,\n", {}, "looks like a click label"),
        ("user,item,ad_clicked\na,x,Y\na,y,N\n", {}, "looks like a click label"),
        ("user,item,clicks\na,x,2\na,y,0\n", {"features": "clicks"}, "looks like a click label"),
        (
            "user,item,clk,no\n" + "a,x,1,0\na,y,0,1\n" * 10,
            {"features": "no"},
            "what the label says",
        ),
        ("user,item,label\na,x,0\n", {}, "no events.*where 'label' is 1"),
        ("user,item,event\na,x,poke\na,y,buy\n", {}, "event types 'poke' a weight"),
        ("user,item,event\na,x,view\na,y,click\n", {}, "event types 'view' a weight"),
        ("user,item\na,x\n", {"rating_above": 3}, "needs a rating column"),
        ("user,item\na,x\n", {"types": {"buy": 1}}, "needs a type column"),
        ("user,item,event\na,x,buy\n", {"types": {"buy": -1}}, "types.buy cannot be -1"),
        *(
            (f"user,item,{name}\na,x,1\n", {"features": [name], "columns": off}, "is no feature")
            for name, role in (("clk", "label"), ("rating", "rating"), ("event_type", "type"))
            for off in ({}, {role: ""})
        ),
    ],
)
def test_what_is_unclear_is_refused(read, text, options, cause):
    with pytest.raises(GraphrecError, match=cause):
        read(text, **options)


def test_any_other_column_of_zeros_and_ones_is_remarked_on(read, caplog):
    read("user,item,bought,age\na,x,0,0\na,y,1,2\n")
    assert ["only 0 and 1: 'bought';" in each for each in caplog.messages] == [True]
    assert len(read("user,item,is_click2\na,x,0\n", columns={"label": ""})) == 1


JOINED = [
    (1, "a", "pq", "x", 1),
    (1, "a", "pq", "y", 0),
    (2, "a", "qx", "z", 1),
    (3, "a", "qz", "v", 1),
    (1, "b", "", "x", 0),
    (4, "a", "qzv", "w", 1),
]


@pytest.mark.parametrize(
    "spell", ["^".join, " ".join, "|".join, ", ".join, lambda h: str([*h]), list]
)
def test_a_pre_joined_row_has_its_own_history(spell, histories_of):
    table = pd.DataFrame(JOINED[::-1], columns=["time", "user", "history", "item", "label"])
    log = graphrec.read(table.assign(history=table["history"].map(spell)))
    assert sorted(rows_of(log)) == sorted(row[2:] for row in JOINED)
    # x has dropped out of the latest history, z and v are in it, and w follows it.
    assert histories_of(log) == {"a": [*"xqzvw"], "b": []}
    assert log.positives.time.tolist() == [1, 4, 4, 4, 4]


def test_a_pre_joined_history_enters_the_graph_from_training_rows_only(histories_of):
    table = pd.DataFrame(JOINED, columns=["time", "user", "history", "item", "label"])
    parts = split(graphrec.read(table.assign(history=table["history"].map(list))), "last")
    assert histories_of(parts.train) == {"a": [*"qxz"], "b": []}
    assert rows_of(parts.train, parts.validation.examples) == [("qz", "?", 1)]


def test_pre_joined_rows_in_no_known_order_are_split_by_user(read):
    rows = "".join(f"u{n},i{n + 1} i{n + 2},i{n}\nu{n},i{n + 1},i{n + 2}\n" for n in range(30))
    parts = split(read("user,history,item\n" + rows))
    assert (parts.kind, len(parts.train), parts.test.examples.candidates.shape) == (
        "user",
        72,
        (6, 2),
    )


def test_without_times_histories_of_one_length_keep_the_files_order(read, histories_of):
    log = read("user,item,history\na,x,z y\na,c,y x\na,b,x c\na,a,c b\n")
    assert histories_of(log) == {"a": [*"xcba"]}


@pytest.mark.parametrize(
    "cell",
    [list(np.array([1, 2])), [1.0, 2.0], [1, None, 2], np.array([1, 2]), "{1,2}", "(1,\n 2, NA)"],
)
def test_however_a_history_is_held_it_invents_no_item(cell, histories_of):
    log = graphrec.read(pd.DataFrame({"user": ["a"], "item": [3], "history": [cell]}))
    assert histories_of(log) == {"a": [*"123"]}


def test_a_real_list_is_never_cut(histories_of):
    past = ["Toy Story", "Ocean's, 11"]
    log = graphrec.read(pd.DataFrame({"user": ["a"], "item": ["Up"], "history": [past]}))
    assert histories_of(log) == {"a": [*past, "Up"]}


def test_a_model_keeps_how_its_log_was_read(read):
    log = read("user,item,rating\na,x,5\na,y,1\n", rating_above=3)
    assert graphrec.train(log, "popular").config.read.rating_above == 3
    with pytest.raises(GraphrecError, match=r"read without read\.rating_above=4"):
        graphrec.train(log, "popular", config={"read.rating_above": 4})


def test_ids_with_spaces_stay_whole_in_a_history(read):
    log = read("user,item,history\na,Toy Story,Up Above|Heat\n")
    assert log.items.ids.to_pylist() == ["Heat", "Toy Story", "Up Above"]


def test_what_was_shown_together_is_held_out_together(read):
    rows = "".join(f"a,{item},{t},{int(item == 'x')}\n" for t in range(4) for item in "xyz")
    parts = split(read("user,item,time,label\n" + rows), "last")
    assert rows_of(parts.train, parts.test.pairs.examples) == [("xxx", i, i == "x") for i in "xyz"]
    assert (len(parts.train.rows), len(parts.test.events)) == (6, 1)


@pytest.mark.parametrize(
    ("name", "options"), [("behaviors.tsv", {}), ("a.txt", {"format": "mind"})]
)
def test_minds_impressions(read, histories_of, name, options):
    text = "2\tU1\t11/12/2019 1:14:46 PM\tp q\tz-1\n1\tU1\t11/12/2019 2:14:46 AM\tp q\tx-0 y-1\n"
    log = read(text + "3\tU2\t11/9/2019 12:00:00 AM\t\tx-1\n", name, **options)
    assert rows_of(log) == [("pq", "x", 0), ("pq", "y", 1), ("pq", "z", 1), ("", "x", 1)]
    assert histories_of(log) == {"U1": [*"pqyz"], "U2": ["x"]}
