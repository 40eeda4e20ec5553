import subprocess
import sys

import numpy as np
import pytest

from graphrec.files import read_arrays, write_arrays


@pytest.mark.parametrize("mapped", [False, True])
def test_arrays_can_be_changed_without_changing_the_file(mapped, tmp_path):
    arrays = {"large": np.arange(1 << 20), "small": np.arange(3, dtype="i1"), "one": np.ones(1)}
    write_arrays(arrays, path := tmp_path / "arrays")
    for each in read_arrays(path, mapped).values():
        each += 1
    np.testing.assert_equal(read_arrays(path, mapped), arrays)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_mapping_reads_no_large_array_and_imports_no_torch(tmp_path):
    write_arrays({"row": np.ones((1, 1 << 24), "f4")}, path := tmp_path / "arrays")
    program = """
import pathlib, re, sys, numpy, safetensors
from graphrec.files import read_arrays
def peak_kib():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak_kib()
row = read_arrays(pathlib.Path(sys.argv[1]), mapped=True)["row"]
assert row[0, -1] == 1 and "torch" not in sys.modules
assert peak_kib() - before < row.nbytes / 1024 / 4
"""
    subprocess.run([sys.executable, "-c", program, path], check=True)
