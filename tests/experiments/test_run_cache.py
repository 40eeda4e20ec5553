import os
import subprocess
import sys

import graphrec

PLUGIN = """
from graphrec import registry

class Mine(registry.model_recipe("popular")):
    def unused(self):
        import my_weights
"""


def test_a_cache_that_cannot_be_written_only_keeps_no_runs(log, tmp_path, caplog):
    (tmp_path / "file").write_text("")  # unlike a read-only folder, this stops root too
    found = graphrec.compare(log, ["graph"], seeds=1, cache=tmp_path / "file" / "runs")
    assert (
        found.cells[0].metrics["hr@10"]
        == graphrec.compare(log, ["graph"], seeds=1).cells[0].metrics["hr@10"]
    )
    assert "cannot be kept" in caplog.text


def test_an_edit_to_what_a_plugin_imports_repeats_its_runs(simulator, tmp_path):
    simulator.write(tmp_path / "events.csv")
    (about := tmp_path / "site" / "mine-1.0.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[graphrec.retrievers]\nmine = my_plugin:Mine\n")
    files = {
        "my_plugin": PLUGIN,
        "my_weights": "import numpy, my_constants",
        "my_constants": "A = 1",
    }
    for name, text in files.items():
        (about.parent / f"{name}.py").write_text(text)
    paths = os.pathsep.join([str(about.parent), os.environ.get("PYTHONPATH", "")])

    def is_kept():
        command = [
            sys.executable,
            "-m",
            "graphrec",
            "compare",
            "events.csv",
            "--model=mine",
            "--seeds=1",
        ]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": paths},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return "earlier run" in done.stderr

    assert [is_kept(), is_kept()] == [False, True]
    (about.parent / "my_constants.py").write_text("A = 22")
    assert not is_kept()
