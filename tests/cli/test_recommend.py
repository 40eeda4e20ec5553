import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def films(cli):
    Path("log.csv").write_text("user,item\nu,007\nu,7\nu,8\nv,007\nv,7\nw,9\nw,007\n")
    Path("films.csv").write_text(
        'movieId,title\n007,Bond\n7,"Se7en, a film"\n8,=1+1\n7,Twice\n5,X\n'
    )
    assert not cli(
        "train", "log.csv", "-o", "films", "--model", "graph", "--items", "films.csv"
    ).status
    return "films"


def rows(cli, *arguments):
    return json.loads(cli("recommend", *arguments, "--json").out)


def test_titles_and_reasons_are_shown(cli, films):
    found = rows(cli, films, "--history", "007", "--explain")
    assert [(row["item"], row["title"]) for row in found] == [
        ("7", "Se7en, a film"),
        ("8", "=1+1"),
        ("9", None),
    ]
    assert [(each["item"], each["title"]) for each in found[0]["because"]] == [("007", "Bond")]
    assert "007 Bond [100%, edge 1.08]" in cli("recommend", films, "--history=007", "--explain").out
    assert "Se7en" in cli("similar", films, "007").out
    cli("recommend", films, "--all-users", "-o", "all.csv")
    assert {*pd.read_csv("all.csv")["title"].dropna()} == {"Se7en, a film", "'=1+1"}


def test_titles_can_come_later_and_in_another_layout(cli, films):
    Path("films.dat").write_bytes("7::Amélie::Comedy\n8::Léon::Crime\n".encode("latin-1"))
    command = [films, "--history", "007", "--items", "films.dat"]
    assert "--set items." in cli("recommend", *command).status
    layout = ["sep=::", "encoding=latin-1", "columns.item=0", "columns.title=1"]
    found = rows(cli, *command, *(f"--set=items.{each}" for each in layout))
    assert [row["title"] for row in found] == ["Amélie", "Léon", None]


def test_items_without_titles_are_refused_where_only_titles_count(cli, films):
    Path("tags.csv").write_text("item,tags\n7,a|b\n")
    done = cli("train", "log.csv", "-o", "plain", "--model", "graph", "--items", "tags.csv")
    assert "have no titles" in done.status
    assert "no title column" in cli("similar", films, "7", "--items", "tags.csv").status


def test_an_unknown_user_is_marked(cli, films):
    found = rows(cli, films, "--user", "nobody", "-k", 2)
    assert [(row["item"], row["popular"]) for row in found] == [("007", True), ("7", True)]


@pytest.mark.parametrize("text", ["7\n", "\ufeff7\r\n\r\n", 'item\n"7"', " 7 ,\n"])
def test_lists_come_from_flags_and_files(cli, films, text):
    Path("gone.txt").write_bytes(text.encode())
    found = rows(cli, films, "--history", "007", "--block-file", "gone.txt", "--allow", "7,9")
    assert [row["item"] for row in found] == ["9"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--user v --block log.csv", "a file goes in --block-file"),
        ("--user v --block-file log.csv", "one id on each line"),
        ("--user v --block-file absent.txt", "No such file"),
        ("--user v --items films.csv -o films.csv", "is the input"),
        ("--user v --set graph.k=3", "settings are fixed"),
        ("--user v --allow=", "allow list is empty"),
        ("--all-users --explain", "one --user or --history"),
    ],
)
def test_mistakes(cli, films, flags, message):
    assert message in cli("recommend", films, *flags.split()).status


def test_a_graph_model_answers_without_the_slow_imports(films):
    program = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import graphrec.__main__"
    )
    command = [sys.executable, "-c", program, "recommend", films, "--user=v"]
    loaded = {*subprocess.check_output(command, text=True).split()}
    assert "numba" in loaded
    assert not loaded & {"torch", "faiss", "duckdb"}


def test_compare_prints_whole_catalogue_figures(cli, events):
    command = ["compare", events, "--model", "graph", "--seeds", 1]
    text, cell = cli(*command).out, json.loads(cli(*command, "--json").out)["cells"][0]
    for name in ("ndcg@10", "hr@10", "recall@10", "mrr@10", "coverage@10", "tail_ndcg@10"):
        assert f"{cell['metrics'][name]:.4f}" in text


def test_repeated_flags_add_up_and_a_stranger_aborts_nothing(cli, films):
    found = rows(cli, films, "--history", "007", "--block=7", "--block=gone", "--block=8")
    assert [row["item"] for row in found] == ["9"]
