"""item2vec with its defaults, against gensim on the same shuffled sets with the same settings."""

import time

import numpy as np
from gensim_peer import gensim_fit
from harness import data_folder, describe_machine, events_of, report

import graphrec
from graphrec.data.sampling.examples import Examples
from graphrec.data.splits import split
from graphrec.data.vocabulary import UNKNOWN
from graphrec.models.resolve import configure
from graphrec.training.embed import method_of
from graphrec_plugins.skipgram.corpus import SequenceCorpus

RECIPE = method_of(configure(embedding="item2vec"))
MAX_USERS, USERS_PER_BLOCK = 40_000, 1000


def recall_at_20(vectors: np.ndarray, events: Examples) -> float:
    """A user is the mean of their items. Items seen are masked, and ties count as misses."""
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    events = events[np.random.default_rng(0).permutation(len(events))[:MAX_USERS]]
    hits = 0
    for first in range(0, len(events), USERS_PER_BLOCK):
        block = events[first : first + USERS_PER_BLOCK]
        histories, wanted = block.histories(block.depths.max()), block.candidates[:, 0]
        users = np.zeros((len(block), unit.shape[1]), np.float32)
        np.add.at(users, histories.owners(), unit[histories.values])
        scores = users @ unit.T
        scores[histories.owners(), histories.values] = -np.inf
        ranks = (scores >= scores[np.arange(len(block)), wanted, None]).sum(1)
        hits += np.sum((ranks <= 20) & (wanted != UNKNOWN))
    return hits / len(events)


def race(name: str, log: graphrec.Interactions) -> None:
    parts = split(log, "last")
    started = time.perf_counter()
    embedded = graphrec.embed(parts.train, "item2vec")
    elapsed = time.perf_counter() - started
    ours = np.zeros((len(parts.train.items), embedded.values.shape[1]), np.float32)
    ours[parts.train.items.encode(embedded.ids.ids)] = embedded.values

    sets = SequenceCorpus(parts.train.item_sets, len(ours), shuffled=True)
    chunks = (sets.chunk(n, np.random.default_rng(n)).sequences for n in range(len(sets)))
    counts = sets.counts()
    chosen = {"epochs": RECIPE.epochs_for(counts), "subsample": RECIPE.subsample_for(counts)}
    same = RECIPE.model_copy(update=chosen)
    theirs, peer_elapsed = gensim_fit(chunks, len(ours), same, same.max_set - 1, shrink=False)
    detail = f"{elapsed:.1f} against {peer_elapsed:.1f} s"
    report(f"{name}, times gensim", peer_elapsed / elapsed, "≥", 4, detail)
    each = ours, theirs.vectors, np.nan_to_num(theirs.centred())
    recall, peer_recall, centred = (recall_at_20(v, parts.test.examples) for v in each)
    detail = f"{recall:.4f} against {peer_recall:.4f}, or {centred:.4f} if centred as ours are"
    report(f"{name}, recall@20 over gensim's", recall - peer_recall, "≥", 0, detail)


def main() -> None:
    data = data_folder(__doc__)
    describe_machine()
    graphrec.embed(graphrec.Simulator(events=1000).log(), "item2vec")  # loads the kernels
    for name in ("ml-1m", "diginetica"):
        race(name, graphrec.read(events_of(data, name)))


if __name__ == "__main__":
    main()
