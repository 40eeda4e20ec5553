"""Choosing what an update trains on: all new rows, and a replay of old ones against forgetting."""

import numpy as np

from graphrec.data.events import Events
from graphrec.data.sampling.windows import Windows
from graphrec.data.vocabulary import UNKNOWN
from graphrec.jit import kernel
from graphrec.models.resolve import is_ranker
from graphrec.models.training_data import TrainingData


def new_rows(before: Events, after: Events) -> np.ndarray:
    """Return a mask over the rows of `after` that `before` does not have.

    Rows are matched by user, item and label. If a user had n such rows before, the first n in
    `after` are old and the rest are new.
    """
    items, users = after.items.encode(before.items.ids), before.users.encode(after.users.ids)
    old = 2 * items[before.sequences.values].astype(np.int64) + before.filled("label")
    new = 2 * after.sequences.values.astype(np.int64) + after.filled("label")
    offsets = (before.sequences.offsets, after.sequences.offsets)
    return _unmatched(old, new, *offsets, users, 2 * len(after.items))


def example_weights(data: TrainingData, rows: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """Return `TrainingData.example_weights`, given masks of the new rows and the new positives.

    For a ranker it is [rows]: 1 for new rows and for a random replay of old ones, and else 0. For a
    retriever it is [positives]: 1 for new ones, and for old ones a lower weight that follows from
    `update.replay`.
    """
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
        return 0 * weights  # new rows of one class alone would teach a false click rate
    weights[rng.choice(old, min(round(replay * rows.sum()), len(old)), replace=False)] = 1
    return weights


@kernel
def _unmatched(
    old: np.ndarray,
    new: np.ndarray,
    old_offsets: np.ndarray,
    offsets: np.ndarray,
    old_users: np.ndarray,
    size: int,
) -> np.ndarray:
    """Mark the keys of `new` that are left once each user's `old` keys have been matched in order.

    `old_users` has each user's index in the old log, or `UNKNOWN`. Keys are less than `size`.
    """
    found, held = np.ones(len(new), np.bool_), np.zeros(size + 2, np.int32)  # 2 for removed items
    for user, old_user in enumerate(old_users):
        if old_user != UNKNOWN:
            for key in old[old_offsets[old_user] : old_offsets[old_user + 1]]:
                held[key] += 1
            for row in range(offsets[user], offsets[user + 1]):
                found[row] = held[new[row]] == 0
                held[new[row]] -= not found[row]
            for key in old[old_offsets[old_user] : old_offsets[old_user + 1]]:
                held[key] = 0
    return found
