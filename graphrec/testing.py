"""The contracts that every component keeps. Call these from a plugin's own tests.

Each takes a registered name, and raises `AssertionError` saying what was broken.
"""

import json
from functools import cache
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphrec.api import train
from graphrec.config import Config, flat
from graphrec.data.datasets.simulator import Simulator
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged
from graphrec.data.sampling.examples import Examples
from graphrec.data.splits import split
from graphrec.data.vocabulary import UNKNOWN
from graphrec.evaluation.evaluator import popularity_auc
from graphrec.experiments.runs import run
from graphrec.graph.interest_graph import InterestGraph
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import configure, embedding_recipe, model_recipe, resolve
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.res_embedding import ResEmbedding
from graphrec.serving.recommender import Recommender, load

_QUICK = {"batch_size": 256, "learning_rate": 0.01, "max_epochs": 12}


def check_embedding(name: str, **settings: Any) -> None:
    """Check that an embedding keeps the contracts, and raise `AssertionError` if it does not.

    It must give a finite [items, dim] table, vectors that do not depend on the batch, and a scalar
    penalty that is not negative. In a ranker it must beat popularity on a simulated log, and give
    the same answers for one seed and after saving. It must also work in a retriever.

    Args:
        name: the embedding's registered name.
        **settings: its settings, without the prefix `embedding.`.

    Example:
        >>> check_embedding("plain", dim=16)
    """
    config = _config(model="pnn", embedding={"name": name, **settings})
    items = embedding_recipe(config).build(TrainingData(_log(), config)).eval()
    _require(isinstance(items, ItemEmbedding), "build must return an ItemEmbedding")
    table = items.table()
    _require(table.shape == (len(_log().items), items.embedding_dim), "one vector for each item")
    _require(bool(table.isfinite().all()), "vectors must be finite")
    for indices in (torch.tensor(3), torch.tensor([[5, 0, 5], [9, 2, 0]]), torch.zeros(0).long()):
        _require(_close(items(indices), table[indices]), "a vector must not depend on its batch")
    items.train()(torch.tensor([1, 2]))
    penalty = items.penalty()
    _require(penalty.shape == () and bool(penalty >= 0), "penalty() must be one number, from 0 up")
    _check_end_to_end(config)
    retriever = _config(model="dssm", embedding={"name": name, **settings})
    _check_answers(train(_log(), config=configure(retriever, {"training.epochs": 1})))


def check_ranker(name: str, **settings: Any) -> None:
    """Check that a ranker keeps the contracts, and raise `AssertionError` if it does not.

    It must beat popularity on a simulated log, and give the same answers for one seed and after
    saving. Scores must not depend on the batch, and must be finite for empty histories and unknown
    items. Recommendations must obey filters, come best first and agree with `score`.

    Args:
        name: the ranker's registered name.
        **settings: its settings, without the prefix `model.`.

    Example:
        >>> check_ranker("pnn")
    """
    config = _config(model={"name": name, **settings}, embedding="res-gcn")
    _check_answers(_check_end_to_end(config))


def check_retriever(name: str, **settings: Any) -> None:
    """Check that a retriever keeps the contracts that `check_ranker` lists.

    Args:
        name: the retriever's registered name.
        **settings: its settings, without the prefix `model.`.

    Example:
        >>> check_retriever("graph", window=5)
    """
    config = configure(model={"name": name, **settings})
    learns = model_recipe(config).learns
    config = _config(**flat(config), **{"embedding.dim": 16}) if learns else resolve(config)
    _check_answers(_check_end_to_end(config))


def check_central_layer(name: str) -> None:
    """Check that a central layer keeps the contracts, and raise `AssertionError` if it does not.

    An item's vector must depend on its neighbours and not on the batch, and must be finite even
    with no neighbours. The embedding "res-<name>" must also pass `check_embedding`.

    Args:
        name: the layer's registered name.

    Example:
        >>> check_central_layer("gcn")
    """
    graph = InterestGraph.from_sequences([[0, 1, 2, 3], [4, 1, 5]], num_items=7, k=2)
    items = ResEmbedding(graph, 8, name).eval()
    torch.nn.init.normal_(items.basis)
    whole = items.weight
    _require(bool(whole.isfinite().all()), "an item with no neighbours must have a finite vector")
    for indices in (torch.tensor([5, 0]), torch.tensor([6])):
        _require(_close(items(indices), whole[indices]), "a vector must not depend on its batch")
    (gradient,) = torch.autograd.grad(whole[0].square().sum(), items.basis)
    _require(bool(gradient[graph.neighbours[0]].any()), "a vector must depend on its neighbours")
    check_embedding(f"res-{name}")


def _check_answers(model: Recommender) -> None:
    histories = Ragged.from_lists([[], [4], [7, 1, 7], np.arange(300) % 50])
    query = model.queries.for_histories(histories)
    candidates = np.array([[1, 2, 3], [4, UNKNOWN, 0], [7, 7, 9], [5, 6, 8]])
    batched = model.retriever.predict(Examples.after(query, candidates))
    _require(bool(np.isfinite(batched).all()), "empty histories and unknown items must score")
    for (row, column), item in np.ndenumerate(candidates):
        alone = Examples.after(query, np.array([[item]]), np.array([row]))
        same = np.allclose(model.retriever.predict(alone), batched[row, column], 1e-4, 1e-4)
        _require(same, "a score must not depend on its batch")

    ids = model.items.ids.to_pylist()
    history, allow, block = ids[:5], ids[::7], ids[14:70]
    for k in (3, len(ids)):
        found = model.recommend(history=history, k=k, include_seen=False, allow=allow, block=block)
        eligible, items = {*allow} - {*history, *block}, {each.item for each in found}
        _require(items <= eligible, "only eligible items may be recommended")
        _require(len(items) == len(found) == min(k, len(eligible)), "k results, or all there are")
    best, scores = zip(*model.recommend("u1"), strict=True)
    _require(list(scores) == sorted(scores, reverse=True), "the best result must come first")
    same = np.allclose(model.score(["u1"] * len(best), best), scores, 1e-4, 1e-5)
    _require(same, "recommend and score must agree")


def _check_end_to_end(config: Config) -> Recommender:
    """Check the config's round trip, learning, seeding and saving. Return the reloaded model."""
    survives = resolve(json.loads(config.model_dump_json())).model_dump() == config.model_dump()
    _require(survives, "settings must survive a round trip through JSON")
    parts = split(_log(), "last")
    auc = run(parts, config, catalogue=False).metrics(parts)["auc"]
    floor = popularity_auc(parts.train, parts.test.pairs) + 0.05
    _require(auc > floor, f"it must learn more than popularity: AUC {auc:.3f} is under {floor:.3f}")

    brief = configure(config, {"training.epochs": 1 if model_recipe(config).learns else None})
    model, twin = train(_log(), config=brief), train(_log(), config=brief)
    _require(model.recommend("u1") == twin.recommend("u1"), "one seed must give one model")
    with TemporaryDirectory() as folder:
        model.save(folder)
        loaded = load(folder, "cpu")
    _require(loaded.recommend("u1") == model.recommend("u1"), "a saved model must answer the same")
    return loaded


def _config(**choices: Any) -> Config:
    return resolve({"training": _QUICK, "device": "cpu"}, choices)


@cache
def _log() -> Interactions:
    return Simulator(events=4000, items=200, domains=10, noise=0.05, interests=2).log()


def _close(found: Tensor, expected: Tensor) -> bool:
    return found.shape == expected.shape and torch.allclose(found, expected, 1e-4, 1e-5)


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise AssertionError(message)
