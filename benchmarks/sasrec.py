"""An epoch of `sasrec` on Beauty, against RecBole's with the same sizes and training events.

RecBole's softmax is over the whole catalogue, so ours is also timed with every item as a negative.
"""

import tempfile
from contextlib import chdir

from ctr_hosts import recbole_run
from harness import data_folder, describe_machine, events_of, report, seconds

import graphrec
from graphrec.data.splits import split
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import resolve
from graphrec.training.fitting import fitter_for

DIM, LAYERS, HISTORY, BATCH, DROPOUT = 64, 2, 50, 1024, 0.1


def our_epoch(log: graphrec.Interactions, embedding: str, negatives: int) -> float:
    model = {"name": "sasrec", "layers": LAYERS, "max_history": HISTORY, "dropout": DROPOUT}
    settings = {"embedding.dim": DIM, "training": {"batch_size": BATCH, "negatives": negatives}}
    config = resolve(settings, model=model, embedding=embedding, device="cpu")
    trainer = fitter_for(TrainingData(split(log, "last").train, config))
    trainer.step(next(trainer.epoch()))
    return seconds(lambda: list(map(trainer.step, trainer.epoch())))


def peer_epoch(log: graphrec.Interactions) -> float:
    settings = {
        "hidden_size": DIM,
        "inner_size": 2 * DIM,
        "n_layers": LAYERS,
        "n_heads": 1,
        "hidden_dropout_prob": DROPOUT,
        "attn_dropout_prob": 0,
        "train_batch_size": BATCH,
        "train_neg_sample_args": None,
    }
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        trainer, batches, *_ = recbole_run(log, "SASRec", None, 0, HISTORY, settings)
        return seconds(lambda: trainer._train_epoch(batches, 0))


def main() -> None:
    log = graphrec.read(events_of(data_folder(__doc__), "beauty"))
    describe_machine()
    # Ours come first: after RecBole in the same process they took twice as long.
    cases = (("plain", 1024), ("res-attention", 1024), ("plain", 100_000))
    ours, peer = [our_epoch(log, *case) for case in cases], peer_epoch(log)
    for (embedding, negatives), own in zip(cases, ours, strict=True):
        what = f"{embedding}, {negatives:,} draws of negatives, times as fast"
        report(what, peer / own, "≥", 20, f"{own:.1f} s against {peer:.0f} s")


if __name__ == "__main__":
    main()
