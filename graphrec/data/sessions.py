"""Histories cut into sessions, and logs cut down to their k-core."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.data.events import Events
from graphrec.data.ragged import Ragged, running_total
from graphrec.data.vocabulary import UNKNOWN, Vocabulary
from graphrec.errors import GraphrecError


def cut_into_sessions(rows: Events, minutes: float | None) -> Events:
    """Split histories at pauses of over `minutes`. Each session becomes a user: ann#1, ann#2, …"""
    if minutes is None:
        return rows
    if rows.time is None:
        raise GraphrecError("--session-gap needs a time column")
    begins = np.diff(rows.time, prepend=-np.inf) > 60 * minutes
    begins[rows.sequences.offsets[:-1]] = True
    sessions = Ragged(np.flatnonzero(begins), running_total(begins)[rows.sequences.offsets])
    numbers = pa.array(sessions.positions() + 1)
    parts = rows.users.decode(sessions.owners()), numbers, pa.scalar("#")
    names = pc.binary_join_element_wise(*(each.cast(pa.large_string()) for each in parts))
    offsets = np.append(sessions.values, len(rows))
    return replace(rows, users=Vocabulary(names), sequences=Ragged(rows.sequences.values, offsets))


def joined_sessions(rows: Events, minutes: float | None) -> Events:
    """Undoes `cut_into_sessions`."""
    if minutes is None:
        return rows
    owners, ends = _owners(rows.users)
    offsets = rows.sequences.offsets[np.append(0, ends)]
    return replace(rows, users=owners, sequences=Ragged(rows.sequences.values, offsets))


class Sessions(Vocabulary):
    """A vocabulary of session ids, in which `find` maps a user's id to their latest session."""

    def _found(self, ids: Any) -> np.ndarray:
        owners, ends = self._of_users
        own, latest = super()._found(ids), np.append(ends - 1, UNKNOWN)[owners.find(ids)]
        return np.where(own == UNKNOWN, latest, own).astype(np.int32)

    @cached_property
    def _of_users(self) -> tuple[Vocabulary, np.ndarray]:
        return _owners(self)


def _owners(sessions: Vocabulary) -> tuple[Vocabulary, np.ndarray]:
    """Return the users of these sessions, and the [users] end index of each user's sessions."""
    runs = pc.run_end_encode(pc.replace_substring_regex(sessions.ids, r"#\d+$", ""))
    return Vocabulary(runs.values), runs.run_ends.to_numpy()


def k_core(rows: Events, k: int) -> Events:
    """Return the largest subset of rows in which every user and every item has at least k rows."""
    positions, users, items = np.arange(len(rows)), rows.sequences.owners(), rows.sequences.values
    while not (stays := (np.bincount(users) >= k)[users] & (np.bincount(items) >= k)[items]).all():
        positions, users, items = positions[stays], users[stays], items[stays]
    if not len(positions):
        raise GraphrecError(f"no events are left in the {k}-core; lower --k-core")
    keep = np.zeros(len(rows), bool)
    keep[positions] = True
    return rows.where(keep)
