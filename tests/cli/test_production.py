import json
from pathlib import Path

import graphrec


def test_update_reads_as_the_model_did_and_says_what_changed(cli):
    Path("old.dat").write_text("ann::a::1\nann::b::2\nbob::b::3\nbob::c::4\n")
    Path("new.dat").write_text("bob::c::4\nbob::d::5\ncy::a::6\n")
    Path("gone.txt").write_text("ann\n")
    layout = ["--sep=::", "--columns=user=0,item=1,time=2", "--no-header"]
    assert cli("train", "old.dat", "-o", "model", "--model=graph", *layout).status == 0
    said = cli("update", "model", "new.dat", "--remove-users=gone.txt", "--remove-items=c").out
    assert said.splitlines()[:3] == [
        "Added 2 events, 1 users and 1 items.",
        "Skipped 1 events that the model already held.",
        "Removed 3 events, 1 users and 1 items.",
    ]
    assert json.loads(cli("update", "model", "new.dat", "--json").out)["added_events"] == 0
    assert "no such file" in cli("update", "model", "--remove-users=typo.txt").status
    assert "give a log" in cli("update", "model").status


def test_export_names_its_files(cli, saved):
    written = json.loads(cli("export", saved, "users", "-o", "u.npy", "--json").out)["files"]
    assert written == ["u.npy", "u.npy.ids.json"] and all(map(Path.is_file, map(Path, written)))


def test_recent_items_follow_the_users_own(cli, saved):
    rows = json.loads(cli("recommend", saved, "--user=u1", "--recent=i3,i4", "--json").out)
    expected = graphrec.load(saved).recommend("u1", recent=["i3", "i4"])
    assert [(row["item"], row["score"]) for row in rows] == expected
