"""Ids that hold commas or quotes, in flags and in files."""

import json
import re
from pathlib import Path

import pytest

import graphrec

ITEMS = ["Eat, Pray", '"Weird" Al', "a", "b", "a,b", "café", "toys/cars"]


@pytest.fixture
def shop(cli, log_of):
    log = log_of({"ann": ["start"], "Doe, Jo": ITEMS, "bob": ITEMS})
    return graphrec.train(log, "graph", output="shop")


def missing(cli, *flags):
    result = cli("recommend", "shop", "--no-seen", "--json", *flags)
    assert not result.status
    return {*ITEMS} - {row["item"] for row in json.loads(result.out)}


@pytest.mark.parametrize("flag", ["--block", "--recent", "--history", "--allow"])
@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("Eat, Pray", {"Eat, Pray"}),
        ('"Weird" Al', {'"Weird" Al'}),
        ("b,Eat, Pray,café", {"b", "Eat, Pray", "café"}),
        ('"a,b", café', {"a,b", "café"}),
    ],
)
def test_a_text_that_is_an_id_is_that_id(cli, shop, flag, text, ids):
    who = [] if flag == "--history" else ["--user=ann"]
    assert missing(cli, *who, flag, text) == ({*ITEMS} - ids if flag == "--allow" else ids)


def test_a_text_with_two_readings_is_refused_with_spellings_that_work(cli, shop):
    message = cli("recommend", "shop", "--user=ann", "--block=a,b").status
    one, two = re.findall(r"""'(".*?")'""", message)
    assert missing(cli, "--user=ann", "--block", one) == {"a,b"}
    assert missing(cli, "--user=ann", "--block", two) == {"a", "b"}


def test_each_line_of_a_file_is_one_id(cli, shop):
    Path("ids.txt").write_text('Eat, Pray\n"Weird" Al\r\na,b\n"toys/cars"\n')
    assert missing(cli, "--user=ann", "--block-file=ids.txt") == {*ITEMS} - {"a", "b", "café"}


def test_removing_and_restoring_take_the_same_ids(cli, shop):
    named = ["users=Doe, Jo", "items=Eat, Pray", "items=toys/cars"]
    assert not cli("update", "shop", *(f"--remove-{each}" for each in named)).status
    model = graphrec.load("shop")
    assert model.users.ids.to_pylist() == ["ann", "bob"]
    assert {*ITEMS} - {*model.items.ids.to_pylist()} == {"Eat, Pray", "toys/cars"}
    assert not cli("update", "shop", *(f"--restore-{each}" for each in named)).status
    assert not graphrec.load("shop").artifact.tombstones.has_removals


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_file_of_ids_takes_the_encoding(cli, shop, encoding):
    Path("ids.txt").write_text("café\n", encoding=encoding)
    assert not cli("update", "shop", "--remove-items=ids.txt", "--encoding", encoding).status
    assert {*ITEMS} - {*graphrec.load("shop").items.ids.to_pylist()} == {"café"}


def test_a_name_of_both_a_file_and_an_id_is_refused(cli, shop):
    Path("bob").write_text("ann\n")
    assert "both a file and an id" in cli("update", "shop", "--remove-users=bob").status
    assert not cli("update", "shop", '--remove-users="bob"').status
    assert {*graphrec.load("shop").users.ids.to_pylist()} == {"ann", "Doe, Jo"}
