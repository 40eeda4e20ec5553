"""Every built-in keeps the contracts, and the contracts catch those who do not."""

import pytest
import torch

from graphrec import registry, testing
from graphrec.models.rankers.pnn import PNN
from graphrec.nn.central import MeanCentral
from graphrec.nn.embedding import PlainEmbedding


@pytest.mark.parametrize("name", registry.embeddings.names())
def test_embeddings(name):
    testing.check_embedding(name)


@pytest.mark.parametrize("name", registry.rankers.names())
def test_rankers(name):
    testing.check_ranker(name)


@pytest.mark.parametrize("name", sorted({*registry.retrievers.names()} - {"popular"}))
def test_retrievers(name):
    testing.check_retriever(name)


def test_a_retriever_that_ignores_the_history_is_caught():
    with pytest.raises(AssertionError, match="more than popularity"):
        testing.check_retriever("popular")


@pytest.mark.parametrize("name", registry.central_layers.names())
def test_central_layers(name):
    testing.check_central_layer(name)


def test_an_embedding_that_looks_at_its_batch_is_caught(monkeypatch):
    monkeypatch.setattr(PlainEmbedding, "vectors", lambda self, items: self.free[items].cumsum(0))
    with pytest.raises(AssertionError, match="must not depend on its batch"):
        testing.check_embedding("plain")


def test_a_ranker_that_ignores_the_history_is_caught(monkeypatch):
    monkeypatch.setattr(PNN, "logits", lambda self, history, owners, wanted, _: wanted.sum(2))
    with pytest.raises(AssertionError, match="more than popularity"):
        testing.check_ranker("pnn")


def test_a_layer_that_ignores_the_neighbours_is_caught(monkeypatch):
    monkeypatch.setattr("graphrec.nn.res_embedding._FUSED", ())
    monkeypatch.setattr(MeanCentral, "forward", lambda self, x, *edges: torch.tanh(x[1]))
    with pytest.raises(AssertionError, match="must depend on its neighbours"):
        testing.check_central_layer("mean")
