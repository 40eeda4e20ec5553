"""The skip-gram trainer alone, against gensim, on simulated histories.

Nothing is subsampled, so that both learn the same number of pairs.
"""

from gensim_peer import gensim_fit
from harness import describe_machine, report, seconds

import graphrec
from graphrec.jit import cores
from graphrec_plugins.skipgram.corpus import SequenceCorpus
from graphrec_plugins.skipgram.trainer import SkipGram

WINDOW = 5
EVENTS = 5_000_000


def race(corpus: SequenceCorpus, dim: int) -> None:
    settings = SkipGram(dim=dim, epochs=1, subsample=0, threads=cores())
    ours = min(seconds(lambda: settings.fit(corpus, WINDOW)) for _ in "12")  # the first compiles
    _, theirs = gensim_fit([corpus.sequences], corpus.num_items, settings, WINDOW)
    what = f"{corpus.num_items:,} items, d = {dim}, times gensim"
    report(what, theirs / ours, "≥", 4, f"{ours:.2f} against {theirs:.2f} s")


def main() -> None:
    describe_machine()
    for items in (10_000, 1_060_000):  # some never get an event
        shape = {"items": items, "domains": items // 100, "events_per_user": 40}
        log = graphrec.Simulator(events=EVENTS, **shape).log()
        for dim in (32, 64, 100, 128):
            race(SequenceCorpus(log.sequences, len(log.items)), dim)


if __name__ == "__main__":
    main()
