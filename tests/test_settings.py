"""Every setting changes what is made, or is refused. A new one fails here until it has a case."""

import numpy as np
import pandas as pd
import pytest
import xxhash

import graphrec
from graphrec import GraphrecError, registry
from graphrec.config import Config
from graphrec.models.resolve import configure, model_recipe, resolve

SMALL = {"training.epochs": 1, "training.batch_size": 32, "embedding.dim": 4}
# Another value for each setting of a model or an embedding, where twice or half is not one.
OTHER = {
    "activation": "dice",
    "hidden": [5],
    "max_history": 2,
    "candidates": 1,
    "neighbours": 2,
    "window": 1,
    "max_items": 3,
    "max_users": 2,
    "tolerance": 0.01,
    "buckets": 7,
    "frequent": 2,
    "retrievers": "graph,dssm",
    "parts": {"graph": {"window": 1}},
}


@pytest.fixture(scope="module")
def events():
    (table,) = graphrec.Simulator(events=700, items=60, domains=4).tables()
    return table.to_pandas()


@pytest.fixture(scope="module")
def items():
    ids = [f"i{n}" for n in range(60)]
    return pd.DataFrame({"item": ids, "brand": [*"ab"] * 30, "size": [1, 2, 3] * 20})


def digest(model):
    """Of all that the model has counted or learned, and of what it answers."""
    arrays = [*model.artifact.arrays.values(), model.graph.weights]
    answers = [model.recommend(user, k=2) for user in model.users.ids[:20].to_pylist()]
    facts = f"{answers} {model.summary}".encode()
    return xxhash.xxh3_64_hexdigest(b"".join(np.asarray(each).tobytes() for each in arrays) + facts)


def another(name, value):
    return OTHER[name] if name in OTHER else 2 * value if isinstance(value, int) else value / 2


@pytest.mark.parametrize(
    ("group", "name"),
    [("model", name) for name in (*registry.rankers.built_in, *registry.retrievers.built_in)]
    + [("embedding", name) for name in registry.embeddings.built_in],
)
def test_each_setting_of_a_model_or_an_embedding_takes_effect(group, name, events):
    base = {"model": "pnn", "embedding": "plain", group: name}
    learns = model_recipe(configure(base)).learns
    base = base | SMALL if learns else {"model": name}
    usual, spelled = digest(graphrec.train(events, config=base)), resolve(base)
    for key, value in getattr(spelled, group).settings.items():
        changed = base | {f"{group}.{key}": another(key, value or 0.5)}
        assert digest(graphrec.train(events, config=changed)) != usual, key


# The key, a value, and what else it takes for that to matter.
TRAINING = {
    "graph.window": (1, {}),
    "graph.k": (2, {}),
    "graph.half_life": (9, {}),
    "training.batch_size": (16, {}),
    "training.learning_rate": (0.1, {}),
    "training.negatives": (3, {}),
    "training.epochs": (2, {}),
    "training.sample": (0.5, {}),
    "training.max_epochs": (0.5, {"training.epochs": None, "training.max_epochs": 2}),
    "training.patience": (1, {"training.epochs": None, "training.patience": 30, "split": "last"}),
    "training.averaging": (0.1, {}),
    "training.id_dropout": (0.6, {}),
    "index.kind": ("hnsw", {"model": "dssm"}),
    "index.recall": (0.01, {"model": "dssm", "index.kind": "ivf", "index.recall": 1}),
    "split": ("user", {}),
    "seed": (1, {}),
    "items.features": ("brand", {}),
    "items.kinds.size": ("category", {}),
}
UPDATING = {"update.epochs": 3, "update.replay": 1, "update.pace": 0.5}
# Each of these has tests of its own: the choices, the device, and how files are read.
ELSEWHERE = (
    "model.name",
    "embedding.name",
    "device",
    "update.allow_repeats",
    "read.",
    "items.",
    "users.",
)


def test_no_setting_lacks_a_case():
    keys = {key for key in Config.dotted_keys() if not key.startswith(ELSEWHERE)}
    assert keys <= TRAINING.keys() | UPDATING.keys()


@pytest.mark.parametrize("key", TRAINING)
def test_each_setting_of_training_takes_effect(key, events, items):
    value, needs = TRAINING[key]
    base = {"model": "pnn"} | SMALL | needs
    models = (graphrec.train(events, items=items, config=base | c) for c in ({}, {key: value}))
    assert len(set(map(digest, models))) == 2


@pytest.mark.parametrize("key", UPDATING)
def test_each_setting_of_an_update_takes_effect_or_is_refused(key, events, tmp_path):
    model, digests = graphrec.train(events[:500], "pnn", config=SMALL), set()
    for config in ({}, {key: UPDATING[key]}):
        model.save(tmp_path)
        graphrec.update(tmp_path, events[500:], config=config)
        digests.add(digest(graphrec.load(tmp_path)))
    assert len(digests) == 2
    with pytest.raises(GraphrecError, match="nothing is fine-tuned"):
        graphrec.update(tmp_path, events, fine_tune=False, config=config)


@pytest.mark.parametrize(
    ("model", "config"),
    [
        *(("graph", {key: TRAINING[key][0]}) for key in TRAINING if key.startswith(("tra", "ind"))),
        ("graph", {"embedding": "plain"}),
        ("graph", {"embedding.dim": 8}),
        ("graph", {"device": "cuda"}),
        ("graph", {"update.epochs": 2}),
        ("graph", {"read.features": "time"}),
        ("pipeline", {"model.retrievers": "graph,swing", "training.epochs": 2}),
        ("pnn", {"training.id_dropout": 0.5}),
        ("pnn", {"items.features": "brand"}),
        ("pnn", {"users.sep": ";"}),
        ("dssm", {"index.kind": "exact", "index.recall": 0.5}),
        ("pnn", {"embedding": "item2vec", "embedding.freeze": True, "embedding.l2": 1}),
    ],
    ids=str,
)
def test_train_refuses_a_setting_that_would_do_nothing(model, config, events):
    with pytest.raises(GraphrecError, match="would have no effect"):
        graphrec.train(events, model, config=config)


def test_inputs_that_would_do_nothing_are_refused(events, items):
    users, labelled = (
        pd.DataFrame({"user": ["u1"], "age": 3}),
        events.assign(click=events.index % 2),
    )
    for arguments in ({"users": users}, {"items": items}, {"workers": lambda work: work()}):
        with pytest.raises(GraphrecError, match=r"graph (uses no features|is counted)"):
            graphrec.train(events, "graph", **arguments)
    with pytest.raises(GraphrecError, match="its own negatives"):
        graphrec.train(labelled, "pnn", config={"training.negatives": 4})
    with pytest.raises(GraphrecError, match=r"read without read\.columns"):
        graphrec.train(graphrec.read(events), "graph", config={"read.columns.time": ""})


@pytest.mark.parametrize(
    ("models", "embeddings", "config"),
    [
        ("graph", None, {"training.epochs": 1}),
        ("graph", "plain", {}),
        ("graph,pnn", "plain", {"graph.k": 3}),
        ("pnn", "plain", {"update.epochs": 2}),
        ("pnn", "plain", {"index.kind": "hnsw"}),
    ],
)
def test_compare_refuses_a_setting_that_no_run_would_use(models, embeddings, config, events):
    with pytest.raises(GraphrecError, match=r"no effect|takes no embedding"):
        graphrec.compare(events, models, embeddings, config=config)


@pytest.mark.parametrize(
    "config",
    [{"training.epochs": 2}, {"embedding.freeze": True}, {"graph.k": 3}, {"split": "last"}],
    ids=str,
)
def test_embed_refuses_the_settings_of_models(config, events):
    with pytest.raises(GraphrecError, match="would have no effect"):
        graphrec.embed(events, "item2vec", config=config)


def test_a_saved_config_is_taken_whole(events):
    for name, config in (("graph", {}), ("pnn", SMALL)):
        model = graphrec.train(events, name, config=config)
        again = graphrec.train(events, config=model.config)
        assert again.config.flat_values() == model.config.flat_values()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(
            ({key: value}, "no effect on dataframe")
            for key, value in {
                "sep": ";",
                "header": False,
                "quoted": False,
                "encoding": "cp1252",
                "format": "csv",
            }.items()
        ),
        *(
            ({"columns": {role: "time"}}, "has no role")
            for role in ("source", "target", "group", "title")
        ),
        ({"kinds": {"time": "number"}}, "not among the features"),
        ({"padding": "0"}, "needs a history column"),
        ({"time_format": "%d/%m/%Y", "columns": {"time": ""}}, "needs a time column"),
    ],
    ids=str,
)
def test_read_refuses_an_option_that_would_do_nothing(options, cause, events):
    with pytest.raises(GraphrecError, match=cause):
        graphrec.read(events, **options)


def test_an_edge_list_takes_no_options_of_a_log():
    with pytest.raises(GraphrecError, match="is for a log of events"):
        graphrec.read_edges(pd.DataFrame({"source": [1], "target": [2]}), k_core=2)


def test_a_model_from_a_csv_takes_an_update_from_a_dataframe(events, tmp_path):
    events[:500].to_csv(path := tmp_path / "a.csv", sep="~", index=False, encoding="utf-16")
    config = {"read.sep": "~", "read.encoding": "utf-16"}
    graphrec.train(path, "graph", config=config, output=tmp_path / "model")
    assert graphrec.update(tmp_path / "model", events).added_events == 200
