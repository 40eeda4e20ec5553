import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import graphrec
from graphrec import GraphrecError
from graphrec.serving.requests import Request


@pytest.fixture(scope="module")
def shop(log_of):
    return graphrec.train(log_of({1: [10, 11], 2: [10, 11, 12, 13], 3: [11, 12]}), "graph")


@pytest.mark.parametrize(
    "user", [["1", "2"], ("1",), {"1": 1}, np.array([1, 2]), pd.Series([1]), pa.array([1]), b"1"]
)
def test_a_user_is_one_id(shop, user):
    with pytest.raises(GraphrecError, match="user must be one id"):
        shop.recommend(user)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"block": [["12", "13"]]}, "each entry of block"),
        ({"allow": np.array([[12, 13]])}, "each entry of allow"),
        ({"recent": pa.array([[12]])}, "each entry of recent"),
        ({"block": [("12", 0.5)]}, "each entry of block"),
        ({"k": 2.5}, "whole number"),
        ({"k": "2"}, "whole number"),
        ({"k": True}, "whole number"),
        ({"k": None}, "whole number"),
        ({"k": float("inf")}, "whole number"),
        ({"include_seen": "false"}, "include_seen must be True or False"),
        ({"explain": "no"}, "explain must be True or False"),
        ({"context": "device=phone"}, "context must map"),
        ({"context": {"device": {"a": 1}}}, "a value or a list"),
    ],
)
def test_other_mistakes_are_named(shop, arguments, message):
    with pytest.raises(GraphrecError, match=message):
        shop.recommend("1", **arguments)


@pytest.mark.parametrize("kind", [int, float, np.int64, torch.tensor, pa.scalar])
def test_scalars_of_any_library_are_taken(shop, kind):
    found = shop.recommend(kind(1), k=kind(3), block=[kind(12)], include_seen=np.False_)
    assert [each.item for each in found] == ["13"]


@pytest.mark.parametrize("ids", [7, b"12", pd.DataFrame({"item": [12]}), {12, 13}])
def test_what_is_no_ordered_list_is_refused(ids):
    with pytest.raises(GraphrecError, match="a list"):
        Request(history=ids)
