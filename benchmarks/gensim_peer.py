"""gensim in its fastest mode, with the settings of one of our trainers."""

import tempfile
from collections.abc import Iterable

import numpy as np
from gensim.models import Word2Vec
from harness import seconds

from graphrec.data.ragged import Ragged
from graphrec_plugins.skipgram.trainer import Fitted, SkipGram


def gensim_fit(
    chunks: Iterable[Ragged],
    num_items: int,
    settings: SkipGram,
    window: int,
    seed: int = 0,
    shrink: bool = True,
) -> tuple[Fitted, float]:
    """The vectors, and the seconds of training alone: not of writing or counting the corpus."""
    model = Word2Vec(
        vector_size=settings.dim,
        alpha=settings.learning_rate,
        window=window,
        shrink_windows=shrink,
        negative=settings.negatives,
        ns_exponent=settings.noise_exponent,
        sample=settings.subsample,
        workers=settings.threads,
        seed=seed,
        sg=1,
        min_count=1,
    )
    with tempfile.NamedTemporaryFile("w") as file:
        for chunk in chunks:
            for row in range(len(chunk)):
                print(*chunk[row].tolist(), file=file)
        file.flush()
        model.build_vocab(corpus_file=file.name)
        size = {"total_words": model.corpus_total_words, "epochs": settings.epochs}
        elapsed = seconds(lambda: model.train(corpus_file=file.name, **size))
    vectors, outputs = np.zeros((2, num_items, settings.dim), np.float32)
    rows = np.array(model.wv.index_to_key, int)
    vectors[rows], outputs[rows] = model.wv.vectors, model.syn1neg
    return Fitted(vectors, outputs, vectors.any(1, keepdims=True), []), elapsed
