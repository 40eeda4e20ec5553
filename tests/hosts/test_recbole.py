import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.sequential_recommender import GRU4Rec
from recbole.quick_start import load_data_and_model, run_recbole
from recbole.utils import get_model, get_trainer
from torch.testing import assert_close

import graphrec
from graphrec import GraphrecError
from graphrec.integration.attached import attached_in
from graphrec_plugins.hosts.recbole import patch, register, training_sequences, wrap

patch()
register()

USERS = np.random.default_rng(0).integers(1, 40, size=(30, 9)).tolist()
SETTINGS = {
    "data_path": ".",
    "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
    "MAX_ITEM_LIST_LENGTH": 5,
    "epochs": 1,
    "show_progress": False,
    "embedding_size": 8,
    "hidden_size": 8,
    "mlp_hidden_size": [8],
    "metric_decimal_place": 8,
}
SOFTMAX = SETTINGS | {"train_neg_sample_args": None}
WITH_ITEMS = SETTINGS | {
    "load_col": SETTINGS["load_col"] | {"item": ["brand", "item_id", "tags", "price"]},
    "eval_args": {"split": {"LS": "valid_and_test"}, "order": "TO", "mode": "uni2"},
}


def write(name, header, rows):
    Path("log").mkdir(exist_ok=True)
    lines = [header.split(), *rows]
    Path(f"log/log.{name}").write_text("".join("\t".join(map(str, r)) + "\n" for r in lines))


@pytest.fixture(autouse=True)
def _files():
    events = [(u, item, t) for u, items in enumerate(USERS) for t, item in enumerate(items)]
    write("inter", "user_id:token item_id:token timestamp:float", events[::-1])
    items = [(i % 3, i, "a b"[: i % 4], i if i % 2 else "") for i in range(1, 35)]
    write("item", "brand:token item_id:token tags:token_seq price:float", items)


def prepared(model, settings):
    config = Config(model, "log", config_dict=dict(settings))
    whole = create_dataset(config)
    return config, whole, data_preparation(config, whole)


def raw_sequences(config, dataset):
    sequences = training_sequences(config, dataset)
    tokens = dataset.field2id_token["item_id"]
    return sorted(tokens[sequences[row]].astype(int).tolist() for row in range(len(sequences)))


@pytest.mark.parametrize(
    ("model", "settings"),
    [("DIN", WITH_ITEMS), ("DIEN", WITH_ITEMS), ("SASRec", SOFTMAX), ("GRU4Rec", SOFTMAX)],
)
def test_a_model_runs_by_name_and_reloads(model, settings):
    register(model)
    settings = settings | {"graphrec": {"embedding": "res-mean", "graph": {"k": 3}}}
    result = run_recbole(f"Res{model}", "log", config_dict=settings)
    (checkpoint,) = Path("saved").glob("*.pth")
    config, network, _, _, _, test = load_data_and_model(checkpoint)
    (table,) = attached_in(network)
    assert type(table.items.central).__name__ == "MeanCentral"
    assert table.items.adjacency.offsets.diff().max() == 3
    assert_close(network.state_dict(), torch.load(checkpoint, weights_only=False)["state_dict"])

    trainer = get_trainer(config["MODEL_TYPE"], config["model"])(config, network)
    trainer.resume_checkpoint(checkpoint)
    assert {*trainer.model.parameters()} == {*trainer.optimizer.param_groups[0]["params"]}
    if config["eval_args"]["mode"]["test"] == "full":  # else it draws its negatives anew
        assert trainer.evaluate(test) == result["test_result"]
        graphrec.freeze(network)
        assert trainer.evaluate(test, load_best_model=False) == result["test_result"]


def test_a_wrapped_model_has_the_defaults_of_its_base():
    ours, theirs = (Config(name, "log").final_config_dict for name in ("ResDIN", "DIN"))
    assert ours | {"model": "DIN"} == theirs


def test_din_keeps_its_other_fields_and_its_items_are_a_slice():
    config, _, (training, *_) = prepared("ResDIN", WITH_ITEMS)
    layer = get_model("ResDIN")(config, training.dataset).embedding_layer
    (table,), items = attached_in(layer), torch.tensor([[0, 1, 7]])
    field = layer.token_field_names["item"].index("item_id")
    assert_close(layer(torch.tensor([1]), items)[0]["item"][:, :, field], table.items(items))
    assert table.others.num_embeddings == training.dataset.num("brand")


@pytest.mark.parametrize("model", ["BERT4Rec", "NARM", "RepeatNet", "SRGNN", "Caser"])
def test_other_sequential_models_train(model):
    settings = SOFTMAX | {"weight_decay": 0.1, "graphrec": {"embedding": "item2vec"}}
    config, _, (training, *_) = prepared(wrap(model), settings)
    network = config.model_class(config, training.dataset)
    trainer = get_trainer(config["MODEL_TYPE"], config["model"])(config, network)
    trainer.fit(training, saved=False)
    (table,), (theirs, ours) = attached_in(network), trainer.optimizer.param_groups
    assert table.items.shift.any()
    assert (ours["params"], ours["weight_decay"], theirs["weight_decay"]) == (
        [table.items.shift],
        0,
        0.1,
    )


def test_the_loss_of_a_users_own_model_gains_the_penalty():
    class Own(GRU4Rec):
        def calculate_loss(self, interaction):
            return super().calculate_loss(interaction), torch.tensor(7.0)

    defaults = {"loss_type": "CE", "num_layers": 1, "dropout_prob": 0}
    flat = {"graphrec": {"embedding.l2": 3, "embedding.l2_count": None, "embedding.frequent": None}}
    config, _, (training, *_) = prepared(wrap(Own, "item_embedding"), SOFTMAX | defaults | flat)
    network = get_model("ResOwn")(config, training.dataset)
    _, own, penalty = network.calculate_loss(next(iter(training)))
    assert own == 7
    assert_close(penalty, 3 * network.item_embedding.items.residual[1:].square().sum(1).mean())


def test_a_file_is_matched_by_recboles_tokens_and_other_settings_are_refused():
    def table_with(settings):
        config, _, (training, *_) = prepared("ResGRU4Rec", SOFTMAX | {"graphrec": settings})
        return config.model_class(config, training.dataset).item_embedding, training.dataset

    Path("own.txt").write_text(f"2 8\n7{' 1' * 8}\n9{' -1' * 8}\n")
    table, dataset = table_with({"embedding": "own.txt"})
    assert table.weight[dataset.token2id("item_id", ["7", "9", "8"]), 0].sign().tolist() == [
        1,
        -1,
        0,
    ]
    with pytest.raises(GraphrecError, match=r"not training\.epochs"):
        table_with({"training.epochs": 3})


def test_the_graph_sees_the_training_events_and_no_others():
    config, whole, (training, validation, _) = prepared("ResSASRec", SOFTMAX)
    assert raw_sequences(config, training.dataset) == sorted(items[:-2] for items in USERS)
    for leaky in (whole, validation.dataset, create_dataset(config)):
        with pytest.raises(GraphrecError, match="held-out"):
            config.model_class(config, leaky)


def test_rows_that_were_split_beforehand_give_their_positives():
    header = "user_id:token item_id_list:token_seq item_id:token label:float"
    write("a.inter", header, [(1, "1 2 3", 4, 1), (1, "1 2", 9, 0), (1, "1 2", 3, 1), (2, 5, 6, 1)])
    for part in "bc":
        write(f"{part}.inter", header, [(1, "1 2 3 4", 8, 1)])
    given = {"benchmark_filename": [*"abc"], "load_col": None, "alias_of_item_id": ["item_id_list"]}
    config, _, (training, *_) = prepared("ResGRU4Rec", SOFTMAX | given)
    assert raw_sequences(config, training.dataset) == [[1, 2, 3, 4], [5, 6]]


def test_missing_values_are_filled_as_recbole_means_them():
    settings = WITH_ITEMS | {"filter_inter_by_user_or_item": False}
    dataset = create_dataset(Config("DIN", "log", config_dict=settings))
    items = dataset.item_feat.iloc[dataset.token2id("item_id", ["3", "4", "39"])]
    assert items["price"].tolist() == [3, 17, 17]
    assert items["brand"].tolist()[2] == 0
    assert [dataset.id2token("tags", tags).tolist() for tags in items["tags"]] == [[*"ab"], [], []]


def test_its_graph_models_run_too():
    assert run_recbole("LightGCN", "log", config_dict=dict(SETTINGS))["test_result"]["hit@10"] > 0


def test_the_patches_leave_other_callers_alone(monkeypatch):
    torch.save(Path("a"), "pickle.pt")
    with pytest.raises(Exception, match="Weights only load failed"):
        torch.load("pickle.pt")
    assert pd.Series(["ab", "c", "d"]).agg(len) == 3
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    Config("DIN", "log")
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3"


def test_what_cannot_be_wrapped_is_refused():
    with pytest.raises(GraphrecError, match="not a sequential model"):
        wrap("BPR")
    config, _, (training, *_) = prepared(wrap("FPMC"), SETTINGS)
    with pytest.raises(GraphrecError, match="path="):
        config.model_class(config, training.dataset)


def test_the_example_learns(example):
    assert example("recbole_sasrec")["hit_rate"] > 0.1
