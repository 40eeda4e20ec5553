import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import load_file

import graphrec
from graphrec import GraphrecError
from graphrec.files import read_arrays, write_arrays
from graphrec.persistence import store


@pytest.fixture
def folder(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def test_a_model_comes_back_whole(model, folder):
    loaded = graphrec.load(folder)
    assert loaded.recommend("u5") == model.recommend("u5")
    assert (loaded.config, loaded.summary) == (model.config, model.summary)
    assert loaded.artifact.log.fingerprint() == model.artifact.log.fingerprint()
    assert (loaded.graph.to_scipy() != model.graph.to_scipy()).nnz == 0
    np.testing.assert_equal(loaded.artifact.arrays, model.artifact.arrays)
    assert {path.suffix for path in folder.glob("*/*")} == {".json", ".parquet", ".safetensors"}


@pytest.mark.parametrize("mapped", [False, True])
def test_arrays_are_read_as_safetensors_reads_them(mapped, tmp_path):
    rng, shapes = np.random.default_rng(0), [(), (0, 3), (7,), (3, 1 << 19)]
    arrays = {f"{t}{s}": rng.integers(2, size=s).astype(t) for t in "?bBHiIlLefd" for s in shapes}
    write_arrays({name: np.asarray(each) for name, each in arrays.items()}, path := tmp_path / "a")
    found, expected = read_arrays(path, mapped), load_file(path)
    assert found.keys() == expected.keys()
    for name, each in expected.items():
        np.testing.assert_array_equal(found[name], each, strict=True)


def test_a_mapped_model_outlives_its_version(model, folder, monkeypatch):
    monkeypatch.setattr("graphrec.files._LEAST_MAPPED_BYTES", 0)
    mapped = graphrec.load(folder, mapped=True)
    model.save(folder)
    assert dict(mapped.recommend("u5")) == pytest.approx(dict(model.recommend("u5")))


def test_a_tilde_is_the_home_folder(model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    model.save("~/model")
    assert graphrec.load("~/model").summary == graphrec.load(tmp_path / "model").summary


def test_saving_again_removes_only_the_old_version(model, folder):
    (folder / "notes.txt").write_text("mine")
    (folder / "version-2").mkdir()
    (old,) = folder.glob("version-????*")
    graphrec.load(folder).save(folder)
    assert not old.exists()
    assert (folder / "notes.txt").exists()
    assert (folder / "version-2").exists()
    assert graphrec.load(folder).similar("i1") == model.similar("i1")


def test_a_failed_save_leaves_the_old_model(model, folder):
    def fail(version):
        (version / "half").write_text("")
        raise OSError("disk full")

    before = sorted(folder.rglob("*"))
    with pytest.raises(OSError, match="disk full"):
        store.publish(folder, fail)
    assert sorted(folder.rglob("*")) == before
    assert graphrec.load(folder).recommend("u5") == model.recommend("u5")


def test_readers_and_writers_at_once_see_whole_versions(tmp_path):
    def save(number):
        store.publish(tmp_path, lambda v: [(v / name).write_text(str(number)) for name in "ab"])

    def load(_):
        return store.open_current(tmp_path, lambda v: {(v / name).read_text() for name in "ab"})

    save(0)
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(load if number % 4 else save, number) for number in range(120)]
    assert {len(job.result()) for job in jobs if job.result()} == {1}


def test_a_place_that_is_not_a_model_is_left_alone(model, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    for place in (tmp_path, tmp_path / "thesis.txt", tmp_path / "thesis.txt" / "inside"):
        with pytest.raises(GraphrecError, match=r"not empty|is a file"):
            model.save(place)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_each_damaged_file_is_named(folder):
    for path in [*folder.glob("*/*"), folder / "graphrec.json"]:
        content = path.read_bytes()
        for damage in (lambda p=path, c=content: p.write_bytes(c[:-9]), path.unlink):
            damage()
            with pytest.raises(GraphrecError, match=path.name):
                graphrec.load(folder)
        path.write_bytes(content)


def test_a_newer_format_is_neither_read_nor_replaced(model, folder):
    (folder / "graphrec.json").write_text(json.dumps({"format": 99}))
    for use in (graphrec.load, model.save):
        with pytest.raises(GraphrecError, match="has format 99"):
            use(folder)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["din", "dssm", "sasrec", "pipeline"])
@pytest.mark.parametrize(("trained_on", "opened_on"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_every_kind_of_model_moves_between_devices(log, tmp_path, name, trained_on, opened_on):
    settings = {"embedding.dim": 16, "training.epochs": 3}
    model = graphrec.train(log, name, device=trained_on, config=settings)
    model.save(tmp_path / "model")
    pairs = log.users.ids[:100], log.items.ids[:100]
    moved = graphrec.load(tmp_path / "model", opened_on)
    np.testing.assert_allclose(moved.score(*pairs), model.score(*pairs), atol=1e-4)


def test_a_version_that_a_killed_save_left_is_erased(model, folder):
    (current,) = folder.glob("version-*")
    shutil.copytree(current, folder / f"version-{'0' * 16}")
    with store.lock(folder):
        store.remove_old_versions(folder)
    assert list(folder.glob("version-*")) == [current]
    assert graphrec.load(folder).recommend("u5") == model.recommend("u5")


def test_an_old_version_that_cannot_be_erased_is_an_error(model, folder, monkeypatch):
    (old,), unlink = folder.glob("version-*"), os.unlink

    def stubborn(path, **options):
        if os.fspath(path).endswith("users.parquet"):
            raise PermissionError(path)
        unlink(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", stubborn)
        with pytest.raises(GraphrecError, match=f"{old.name} cannot be erased"):
            model.save(folder)
    assert graphrec.load(folder).recommend("u5") == model.recommend("u5")


@pytest.mark.parametrize("umask", [0o002, 0o027, 0o077])
def test_every_file_has_the_mode_that_the_umask_gives(model, tmp_path, umask):
    before = os.umask(umask)
    try:
        model.save(tmp_path / "model")
        for part, name in {"items": "i.npy", "users": "u.txt", "graph": "g.csv"}.items():
            graphrec.export(model, part, tmp_path / name)
    finally:
        os.umask(before)
    modes = {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*") if path.is_file()}
    assert modes == {0o666 & ~umask}


def test_no_writer_reaches_into_a_version(model, folder, tmp_path):
    (version,) = folder.glob("version-*")
    graphrec.export(model, "items", tmp_path / "items.parquet")
    (tmp_path / "link.parquet").symlink_to(version / "items.parquet")
    vectors = graphrec.read_vectors(tmp_path / "items.parquet")
    for write in (vectors.save, graphrec.Simulator(events=50).write, model.save):
        for path in (version / "users.parquet", version / "a/b.parquet", tmp_path / "link.parquet"):
            with pytest.raises(GraphrecError, match="part of a saved model"):
                write(path)
    assert graphrec.load(folder).recommend("u5") == model.recommend("u5")
