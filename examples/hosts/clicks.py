"""Simulated clicks for the examples, laid out as most platforms take them: 0 is padding."""

import numpy as np

import graphrec

HISTORY = 10

log = graphrec.Simulator(events=6000, items=300, domains=10).log()
SIZE = len(log.items) + 1
users = [(log.sequences[user] + 1).tolist() for user in range(len(log.users))]
users = [items for items in users if len(items) >= 3]
rng = np.random.default_rng(0)


def rows(prefixes):
    """For each prefix, its last item and a random one, after the history before it."""
    histories = [items[:-1][-HISTORY:] for items in prefixes]
    padded = np.array([items + [0] * (HISTORY - len(items)) for items in histories]).repeat(2, 0)
    return {
        "item": np.ravel([(items[-1], rng.integers(1, SIZE)) for items in prefixes]),
        "hist_item": padded,
        "length": (padded > 0).sum(1),
        "label": np.tile([1.0, 0.0], len(prefixes)),
    }


# Each user's last click is held out, from the graph too.
sequences = [items[:-1] for items in users]
training = rows([items[:end] for items in sequences for end in range(2, len(items) + 1)])
held_out = rows(users)
