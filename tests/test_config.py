import json

import pytest

from graphrec import GraphrecError
from graphrec.config import Config
from graphrec.models.resolve import configure, embedding_recipe, model_recipe, resolve


def test_later_sources_win(tmp_path):
    file = tmp_path / "config.yaml"
    file.write_text("graph:\n  k: 4\n  window: 5\nseed: 1\nmodel: pnn\n")
    config = configure(file, {"graph.k": 16}, seed=7, device=None)
    assert (config.graph.k, config.graph.window, config.seed) == (16, 5, 7)
    assert (config.model.name, config.device) == ("pnn", "auto")


def test_round_trips_through_json():
    config = resolve({"embedding.dim": 12, "model.hidden": [4, 2]})
    assert resolve(json.loads(config.model_dump_json())).model_dump() == config.model_dump()
    assert model_recipe(config).hidden == (4, 2)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"graph.windw": 3}, "did you mean 'graph.window'"),
        ({"grph.k": 3}, "did you mean 'graph.k'"),
        ({"embedding.dims": 3}, "did you mean 'embedding.dim'"),
        ({"embedding": "res-gnc"}, "did you mean 'res-gcn'"),
        ({"model": "xgboost"}, "choose from .*din"),
        ({"graph.k": 0}, "graph.k cannot be 0"),
        ({"training.negatives": 0}, "training.negatives cannot be 0"),
        ({"training.learning_rate": float("nan")}, "finite"),
        ({"device": "tpu"}, "device cannot be 'tpu'"),
    ],
)
def test_a_bad_setting_is_named(values, message):
    with pytest.raises(GraphrecError, match=message):
        resolve(values)


@pytest.mark.parametrize("text", ["graph: [", "- a list"])
def test_a_bad_file_is_named(tmp_path, text):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(GraphrecError, match=r"bad\.yaml"):
        configure(tmp_path / "bad.yaml")


def test_each_model_brings_defaults_that_yield_to_the_users():
    def spelled(model, **values):
        config = resolve(configure(values), model=model)
        return config.embedding.name, config.embedding.settings["dim"], config.training.negatives

    assert spelled("din") == ("res", 32, 1)
    assert spelled("dssm") == ("res", 128, 1024)
    assert spelled("dssm", embedding="plain") == ("plain", 128, 1024)
    assert spelled("dssm", **{"embedding.dim": 32, "training.negatives": 1})[1:] == (32, 1)


@pytest.mark.parametrize(
    "change",
    [{"model": "din"}, {"model": "graph"}, {"embedding": "plain"}, {"model.retrievers": ["swing"]}],
)
def test_a_saved_configs_defaults_do_not_bind_another_choice(change):
    own = {"graph.k": 5, "training.batch_size": 77}
    saved = json.loads(resolve(own).model_dump_json())
    assert resolve(saved, change).model_dump() == resolve(own, change).model_dump()


def test_what_the_user_wrote_carries_over_to_another_choice():
    config = resolve({"model": "din", "embedding.dim": 32}, model="dssm")
    assert embedding_recipe(config).dim == 32


def test_a_config_that_was_built_or_copied_takes_effect():
    built = resolve(Config(seed=7, model={"name": "graph"}))
    assert (built.seed, built.model.name) == (7, "graph")
    copied = resolve(built.model_copy(update={"seed": 8}))
    assert (copied.seed, copied.model.name) == (8, "graph")
