import subprocess
import sys
from importlib import import_module

import pytest

MODULES = {
    "cornac": "cornac",
    "deepctr": "deepctr_torch",
    "fuxictr": "fuxictr",
    "recbole": "recbole",
    "rechub": "torch_rechub",
}


@pytest.mark.parametrize(("adapter", "host"), MODULES.items())
def test_a_missing_host_says_how_to_install_it(adapter, host, monkeypatch):
    monkeypatch.setitem(sys.modules, host, None)
    monkeypatch.delitem(sys.modules, f"graphrec_plugins.hosts.{adapter}", raising=False)
    with pytest.raises(ImportError, match=f"run: pip install .*{host.replace('_', '-')}"):
        import_module(f"graphrec_plugins.hosts.{adapter}")


def test_importing_changes_no_host_and_recboles_adapter_needs_no_ray():
    script = f"""
import sys
sys.modules["ray"] = None
import numpy, pandas, torch
from recbole.config import Config
from recbole.data.dataset import Dataset
state = lambda: [torch.load, pandas.read_csv, dict(vars(Config)), dict(vars(Dataset))]
before = state()
from graphrec_plugins.hosts import recbole
del sys.modules["ray"]
from graphrec_plugins.hosts import {", ".join(MODULES)}
assert state() == before and not hasattr(numpy, "float_")
assert not [name for name in sys.modules if "deepctr_torch" in name or name.endswith("resdin")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
