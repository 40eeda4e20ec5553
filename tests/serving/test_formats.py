"""A saved model of each format opens, and scores as it did when it was written.

To add a format's model: python tests/serving/test_formats.py
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graphrec
from graphrec.persistence import store

KEPT = Path(__file__).parent / "formats"
PAIRS = ["u0", "u1", "u2", "nobody"], ["i1", "i2", "extra", "i3"]
SMALL = {"embedding.dim": 4, "training.epochs": 3, "read.features": "slot"}
MODELS = {
    "pipeline": {
        "model.parts.dssm.hidden": [4],
        "model.hidden": [4],
        "model.retrievers": "graph,swing,dssm",
    },
    "wide-deep": {"model.hidden": [4], "model.buckets": 64},
}


def answers(model):
    best = model.recommend("u0", k=3)
    return {
        "scores": [*model.score(*PAIRS).tolist(), *(each.score for each in best)],
        "titles": [each.title for each in best],
    }


@pytest.mark.parametrize("number", range(1, store.FORMAT + 1))
@pytest.mark.parametrize("name", MODELS)
def test_it_scores_as_it_did_and_can_be_updated(number, name, tmp_path):
    folder = shutil.copytree(KEPT / f"{number}-{name}", tmp_path / "model")
    found, expected = (
        answers(graphrec.load(folder)),
        json.loads((folder / "answers.json").read_text()),
    )
    np.testing.assert_allclose(found["scores"], expected["scores"], rtol=1e-4)
    assert found["titles"] == expected["titles"]
    later = {"user": "u0", "item": ["i1", "new"], "time": 2e9, "click": [0, 1], "slot": "a"}
    assert graphrec.update(folder, pd.DataFrame(later)).added_events == 2


@pytest.mark.parametrize("name", MODELS)
def test_format_1_opens_without_its_embeddings_plugin(name, monkeypatch):
    monkeypatch.delattr("graphrec.registry.embedding_recipe")
    assert len(graphrec.load(KEPT / f"1-{name}").recommend("u0", k=1)) == 1


if __name__ == "__main__":
    (table,) = graphrec.Simulator(events=120, items=16, domains=2).tables()
    events = table.to_pandas().assign(click=np.arange(120) % 3 > 0, slot=["a", "b"] * 60)
    ids = [*(f"i{n}" for n in range(16)), "extra"]
    items = pd.DataFrame(
        {"item": ids, "title": [id.upper() for id in ids], "kind": [*"xy" * 8, "x"]}
    )
    for name, settings in MODELS.items():
        folder = KEPT / f"{store.FORMAT}-{name}"
        model = graphrec.train(events, name, items=items, config=SMALL | settings, output=folder)
        (folder / "answers.json").write_text(json.dumps(answers(model), indent=2) + "\n")
        (folder / ".graphrec.lock").unlink(missing_ok=True)
