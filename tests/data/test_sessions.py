import networkx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrec
from graphrec import GraphrecError

EVENTS = pd.DataFrame(
    [
        ("ann", "a", 0),
        ("ann", "b", 600),
        ("ann", "c", 1201),
        ("b#1", "a", 1300),
        ("ann", "d", 1400),
    ],
    columns=["user", "item", "time"],
)
SESSIONS = {"ann#1": ["a", "b"], "ann#2": ["c", "d"], "b#1#1": ["a"]}


def test_a_longer_pause_begins_a_session(histories_of):
    assert histories_of(graphrec.read(EVENTS, session_gap=10)) == SESSIONS
    with pytest.raises(GraphrecError, match="needs a time column"):
        graphrec.read(EVENTS.drop(columns="time"), session_gap=10)


def test_an_update_goes_on_with_a_session_and_removes_all_of_a_user(tmp_path, histories_of):
    graphrec.train(EVENTS[:3], "graph", config={"read.session_gap": 10}, output=tmp_path)
    assert graphrec.update(tmp_path, EVENTS[1:]).already_held == 2
    assert histories_of(graphrec.load(tmp_path).artifact.log) == SESSIONS
    model = graphrec.load(tmp_path)
    assert model.recommend("ann") == model.recommend("ann#2") != model.recommend("ann#1")
    graphrec.update(tmp_path, remove_users=["ann"])
    assert histories_of(graphrec.load(tmp_path).artifact.log) == {"b#1#1": ["a"]}


@given(
    st.sets(st.tuples(st.sampled_from("abcdef"), st.sampled_from("uvwxyz")), min_size=8),
    st.integers(2, 3),
)
def test_the_k_core_is_that_of_networkx(pairs, k):
    core = networkx.k_core(networkx.Graph(pairs), k)
    try:
        log = graphrec.read(pd.DataFrame(sorted(pairs), columns=["user", "item"]), k_core=k)
    except GraphrecError:
        assert not core
    else:
        assert {*log.users.ids.to_pylist(), *log.items.ids.to_pylist()} == set(core)
        assert (len(log), log.origin.rows_outside_core) == (core.size(), len(pairs) - core.size())
