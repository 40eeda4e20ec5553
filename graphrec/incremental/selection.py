"""Which rows an update trains on: all new ones, and some old ones lest they be forgotten."""

import numpy as np

from graphrec.data.events import Events
from graphrec.data.sampling.windows import Windows
from graphrec.data.vocabulary import UNKNOWN
from graphrec.jit import kernel
from graphrec.models.resolve import is_ranker
from graphrec.models.training_data import TrainingData


def new_rows(before: Events, after: Events) -> np.ndarray:
    """Marks a user's rows with an item and a label beyond as many as they had, the latest first."""
    items, users = after.items.encode(before.items.ids), before.users.encode(after.users.ids)
    old = 2 * items[before.sequences.values].astype(np.int64) + before.filled("label")
    new = 2 * after.sequences.values.astype(np.int64) + after.filled("label")
    offsets = (before.sequences.offsets, after.sequences.offsets)
    return _beyond(old, new, *offsets, users, 2 * len(after.items))


def example_weights(data: TrainingData, rows: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """For `TrainingData`, from the masks of the new rows and of the new positives."""
    log, config, replay = data.log, data.config, data.config.update.replay
    rng = np.random.default_rng([config.seed, len(rows)])
    if not is_ranker(config):
        # A new event is learned from in its window, whose other events are the replay.
        windows = Windows.cut(log.sequences, config.model.settings["max_history"], rng)
        targets = positives[windows.predicting(positives).target_events()]
        share = np.clip(replay * targets.sum() / max(np.sum(~targets), 1), 1e-6, 0.999)
        return np.where(positives, np.float32(1), np.float32(share))
    weights, old = rows.astype(np.float32), np.flatnonzero(~rows)
    if log.rows.label is not None and len(np.unique(log.rows.label[rows])) < 2:
        return 0 * weights  # it would learn a false rate
    weights[rng.choice(old, min(round(replay * rows.sum()), len(old)), replace=False)] = 1
    return weights


@kernel
def _beyond(
    old: np.ndarray,
    new: np.ndarray,
    bounds: np.ndarray,
    offsets: np.ndarray,
    twins: np.ndarray,
    size: int,
) -> np.ndarray:
    found, held = np.ones(len(new), np.bool_), np.zeros(size + 2, np.int32)  # 2 for removed items
    for user, twin in enumerate(twins):
        if twin != UNKNOWN:
            for key in old[bounds[twin] : bounds[twin + 1]]:
                held[key] += 1
            for row in range(offsets[user], offsets[user + 1]):
                found[row] = held[new[row]] == 0
                held[new[row]] -= not found[row]
            for key in old[bounds[twin] : bounds[twin + 1]]:
                held[key] = 0
    return found
