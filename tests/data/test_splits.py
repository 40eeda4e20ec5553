import numpy as np
import pandas as pd
import pytest

import graphrec
from graphrec import GraphrecError
from graphrec.data.splits import split
from graphrec.data.vocabulary import UNKNOWN


def rows_of(held_out, train):
    """Each held-out event as (history, item), with None for an item that training lacks."""
    names = [*train.items.ids.to_pylist(), None]
    histories = held_out.examples.histories(99)
    return [
        ("".join(names[item] for item in histories[row]), names[target])
        for row, target in enumerate(held_out.examples.candidates[:, 0])
    ]


def timed(times):
    items = [f"i{number % 17}" for number in range(len(times))]
    return graphrec.read(
        pd.DataFrame({"user": np.arange(len(times)) % 7, "item": items, "time": times})
    )


def test_last_by_hand(log_of, histories_of):
    parts = split(log_of({"u": "abcd", "v": "ef", "w": "cZa"}), "last")
    assert histories_of(parts.train) == {"u": ["a", "b"], "v": ["e", "f"], "w": ["c"]}
    assert rows_of(parts.validation, parts.train) == [("ab", "c"), ("c", None)]
    assert rows_of(parts.test, parts.train) == [("abc", None), ("c", "a")]
    assert parts.test.cold_items.tolist() == [True, False]
    assert parts.train.items.encode(["d", "Z"]).tolist() == [UNKNOWN, UNKNOWN]


def test_time_cuts_at_80_and_90_percent():
    parts = split(timed(np.arange(100)))
    assert (parts.kind, len(parts.train), parts.train.positives.time.max()) == ("time", 80, 79)
    assert (len(parts.validation), len(parts.test)) == (10, 10)


def test_time_never_cuts_inside_a_timestamp():
    parts = split(timed(np.arange(100) // 7), "time")
    assert (len(parts.train), len(parts.validation), len(parts.test)) == (84, 7, 9)


def test_times_that_cannot_be_cut_fall_to_last():
    assert split(timed(np.zeros(100))).kind == "last"


def test_time_needs_times(log_of):
    with pytest.raises(GraphrecError, match="needs a time column"):
        split(log_of({"u": "abc"}), "time")


def test_user_holds_out_whole_users(log):
    parts = split(log, "user")
    trained = set(log.users.encode(parts.train.users.ids))
    validated, tested = (set(each.users) for each in (parts.validation, parts.test))
    assert len(trained) + len(validated) + len(tested) == len(trained | validated | tested)
    assert len(trained) / len(log.users) == pytest.approx(0.8, abs=0.01)
    assert parts.test.cold_users.all()


@pytest.mark.parametrize("kind", ["last", "time", "user"])
def test_negatives_are_fixed_and_of_their_positives_kind(log, kind):
    parts = split(log, kind)
    examples = parts.test.pairs.examples
    histories = examples.histories(10_000)
    for row, (positive, negative) in enumerate(examples.candidates):
        assert (positive == UNKNOWN) == (negative == UNKNOWN)
        if positive in histories[row]:
            assert negative in histories[row] and negative != positive
        else:
            assert negative not in examples.pasts.histories[examples.sources[row]]
    again = split(log, kind).test.pairs.examples
    np.testing.assert_array_equal(examples.candidates, again.candidates)


def test_equal_times_keep_file_order_whatever_the_items_are_called(histories_of):
    for names in ("abc", "cab"):
        frame = pd.DataFrame({"user": "u", "item": list(names), "time": 5})
        assert histories_of(graphrec.read(frame)) == {"u": list(names)}
