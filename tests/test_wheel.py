"""The built wheel, installed outside the checkout, where it cannot keep compiled kernels."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = ("graphrec", "plugins/graphrec_plugins", "ray_jobs/graphrec_ray")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_it_holds_the_three_packages_and_nothing_else(wheel):
    expected = {
        path.relative_to((ROOT / package).parent).as_posix()
        for package in PACKAGES
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_it_declares_every_package_that_it_imports(wheel):
    with zipfile.ZipFile(wheel) as archive:
        about = archive.read(next(n for n in archive.namelist() if n.endswith("METADATA"))).decode()
        sources = [n for n in archive.namelist() if n.endswith(".py") and "/hosts/" not in n]
        code = "\n".join(archive.read(name).decode() for name in sources)
    pairs = re.findall(r"^Requires-Dist: ([\w-]+)(.*)", about, re.M)
    declared = {name for name, rest in pairs if not re.search("'(dev|hosts|experiment)'", rest)}
    declared |= {"llvmlite", "pydantic-core", "starlette"}  # parts of declared ones
    imported = {*re.findall(r"^ *(?:from|import) (\w+)[\w.]*(?: import| as |$|  #)", code, re.M)}
    makers = packages_distributions()
    for module in (
        imported - sys.stdlib_module_names - {"graphrec", "graphrec_plugins", "graphrec_ray"}
    ):
        assert {name.lower().replace("_", "-") for name in makers[module]} & declared, module


def test_it_runs_installed_and_compiles_only_once(wheel, simulator, tmp_path):
    venv.create(home := tmp_path / "environment")
    install = ["install", "--no-deps", "--no-index", "--no-compile", "--quiet", wheel]
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", home / "bin/python", *install], check=True
    )
    (packages,) = home.glob("lib/*/site-packages")
    for module in list(packages.rglob("__init__.py")):
        module.with_name("__pycache__").touch()  # unlike permissions, this also stops root
    # The dependencies are borrowed. Editable installs on a path added this way are ignored.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    simulator.write(tmp_path / "events.csv")

    def run(line):
        environment = os.environ | {
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
            "NUMBA_DEBUG_CACHE": "1",
        }
        command = [home / "bin/graphrec", *line.split()]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    plugins = {each["name"]: each["error"] for each in json.loads(run("plugins --json"))}
    assert {"node2vec", "item2vec", "siamese"} <= plugins.keys() and not any(plugins.values())
    first, second = (run("train events.csv -o model --model popular") for _ in range(2))
    assert f"data saved to '{tmp_path / 'cache'}" in first
    assert "data saved" not in second and "Saved popular" in second
