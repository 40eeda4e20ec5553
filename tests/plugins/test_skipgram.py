import os
import signal

import numpy as np
import pytest
from gensim.models import Word2Vec

from graphrec import GraphrecError
from graphrec.data.ragged import Ragged
from graphrec_plugins.skipgram.corpus import SequenceCorpus
from graphrec_plugins.skipgram.trainer import SkipGram

TOPICS = np.arange(200) // 10
MODES = [
    {},
    {"cbow": True},
    {"hierarchical": True, "negatives": 0},
    {"hierarchical": True, "cbow": True},
    {"threads": 3},
    {"dim": 50, "noise_exponent": -0.5},
]


@pytest.fixture(scope="module")
def sentences():
    """Each keeps to one topic of ten items, but for a third of its places."""
    rng = np.random.default_rng(0)
    on_topic = 10 * rng.integers(20, size=(6000, 1)) + rng.integers(10, size=(6000, 12))
    return np.where(
        rng.random(on_topic.shape) < 1 / 3, rng.integers(200, size=(6000, 12)), on_topic
    )


@pytest.fixture(scope="module")
def corpus(sentences):
    return SequenceCorpus(Ragged.from_lists(sentences), 200)


def cosines(vectors):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit @ unit.T


def purity(vectors):
    """The share of each item's nine nearest that are of its topic."""
    nearest = np.argsort(-cosines(vectors), axis=1)[:, 1:10]
    return (TOPICS[nearest] == TOPICS[:, None]).mean()


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_every_mode_finds_the_topics_as_its_loss_falls(corpus, mode):
    settings = SkipGram(**{"epochs": 5, "subsample": 0, **mode})
    fitted = settings.fit(corpus, window=5)
    assert fitted.vectors.shape == (200, settings.dim)
    assert purity(fitted.vectors) > 0.95
    assert len(fitted.losses) == 5
    assert fitted.losses[-1] < fitted.losses[0] < np.log(2)


@pytest.mark.parametrize("cbow", [False, True])
@pytest.mark.parametrize(("negatives", "hierarchical"), [(5, False), (0, True)])
def test_the_geometry_is_gensims(sentences, corpus, cbow, negatives, hierarchical):
    """At a small rate, where one step on a block is the same as gensim's step on each pair."""
    rate = 0.025 if cbow else 0.005
    shared = {"epochs": 5, "cbow": cbow, "negatives": negatives, "hierarchical": hierarchical}
    ours = SkipGram(subsample=0, learning_rate=rate, **shared)
    words = sentences.astype(str).tolist()
    modes = {"sg": not cbow, "hs": hierarchical, "negative": negatives, "alpha": rate}
    peer = Word2Vec(words, vector_size=32, window=5, sample=0, workers=1, **modes).wv
    mine, theirs = ours.fit(corpus, 5).vectors, peer[[str(item) for item in range(200)]]
    assert np.linalg.norm(mine) == pytest.approx(np.linalg.norm(theirs), rel=0.1)
    same = TOPICS[:, None] == TOPICS
    for pairs in (same, ~same):
        assert cosines(mine)[pairs].mean() == pytest.approx(cosines(theirs)[pairs].mean(), abs=0.05)


def test_one_thread_and_a_seed_give_identical_vectors(corpus):
    first, again, other = (SkipGram(epochs=1).fit(corpus, 5, seed).vectors for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(("count", "epochs"), [(1, 200), (20, 30), (10**6, 10)])
def test_a_sparser_corpus_gets_more_epochs(count, epochs):
    counts = np.array([count, count, 0])
    assert SkipGram(subsample=0).epochs_for(counts) == epochs
    assert SkipGram(epochs=7).epochs_for(counts) == 7


def test_an_untrained_pair_costs_the_logarithm_of_two(corpus):
    losses = SkipGram(epochs=2, learning_rate=1e-12).fit(corpus, 30).losses
    assert losses == pytest.approx([np.log(2)] * 2, rel=1e-6)


def test_an_item_far_into_a_sequence_is_trained():
    long = SequenceCorpus(Ragged.from_lists([[*np.arange(100_000) % 9, 9]]), 11)
    still, moved = (SkipGram(epochs=1, learning_rate=r).fit(long, 5).vectors for r in (1e-12, 0.03))
    assert np.abs(moved - still)[9].max() > 1e-4
    assert np.array_equal(moved[10], still[10])


def test_ctrl_c_stops_it_within_a_few_chunks(corpus):
    asked = []

    class Interrupting(SequenceCorpus):
        def __len__(self):
            return 5000

        def chunk(self, number, rng):
            asked.append(number)
            if number == 20:
                os.kill(os.getpid(), signal.SIGINT)
            return super().chunk(0, rng)

    with pytest.raises(KeyboardInterrupt):
        SkipGram(threads=2).fit(Interrupting(corpus.sequences, 200), 5)
    assert len(asked) < 100


def test_what_cannot_be_learned_is_refused(corpus):
    with pytest.raises(GraphrecError, match="nothing is learned"):
        SkipGram.parse({"negatives": 0})
    with pytest.raises(GraphrecError, match="no two items occur together"):
        SkipGram().fit(SequenceCorpus(Ragged.from_lists([[0], [1]]), 2), 5)
    with pytest.raises(GraphrecError, match=r"diverged; lower embedding\.learning_rate"):
        SkipGram(learning_rate=50).fit(corpus, 5)


def test_an_epoch_of_shuffled_histories_holds_each_once(sentences):
    corpus = SequenceCorpus(Ragged.from_lists(sentences), 200, shuffled=True)
    rng = np.random.default_rng(0)
    chunks = [corpus.chunk(number, rng).sequences.values for number in range(len(corpus))]
    rows = np.concatenate(chunks).reshape(sentences.shape)
    assert len(chunks) > 1
    assert sorted(np.sort(rows).tolist()) == sorted(np.sort(sentences).tolist())
    assert not set(map(tuple, rows)) & set(map(tuple, sentences))
