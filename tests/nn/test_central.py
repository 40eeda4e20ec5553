import os
import subprocess
import sys

PROGRAM = """
import copy, graphrec
graph = graphrec.InterestGraph.from_sequences([[0, 1, 2]], 3)
for name in ("weighted", "mean", "gcn", "attention"):
    copy.deepcopy(graphrec.ResEmbedding(graph, 4, name)).double().weight.sum().backward()
"""


def test_the_layers_leave_no_file_in_the_temporary_folder(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", PROGRAM], env=environment, check=True)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
