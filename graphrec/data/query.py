"""The batch of requests that a model is asked to answer."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from graphrec.data.events import Events
from graphrec.data.ragged import Ragged, interleaving, ranges, running_total
from graphrec.data.vocabulary import UNKNOWN

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Query:
    """A batch of B requests, each with the history of the user who is asking.

    `times`, `weights` and `types` have a value for every entry of `histories.values`. Each of them
    is None if the model's log had no such column, and so is `now` if it had no times.

    Attributes:
        histories: B lists of known item indices, oldest first. A list may be empty.
        users: [B] user indices, with `UNKNOWN` for an unknown user or a bare history.
        now: [B] times of asking. In evaluation that is the held-out event's own time, and in
            serving the latest time that the model holds.
        context: [B, tokens] features of the user and of the request.
        disliked: B lists of the items that the user has rated badly.

    Example:
        >>> recent = query.latest(20)
        >>> ages = recent.now[recent.histories.owners()] - recent.times  # in seconds
    """

    histories: Ragged
    users: np.ndarray
    times: np.ndarray | None = None
    weights: np.ndarray | None = None
    types: np.ndarray | None = None
    now: np.ndarray | None = None
    context: "csr_array | None" = None
    disliked: Ragged | None = None

    @classmethod
    def of_histories(cls, histories: Ragged) -> "Query":
        """For lists of items about which nothing else is known."""
        return cls(histories, np.full(len(histories), UNKNOWN))

    @classmethod
    def of_events(cls, events: Events) -> "Query":
        """A request for each user of the table, after all of their events."""
        users = np.arange(len(events.sequences), dtype=np.int32)
        return cls(events.sequences, users, events.time, events.weight, events.type)

    def __len__(self) -> int:
        return len(self.histories)

    def rows(
        self, rows: np.ndarray, lengths: np.ndarray | None = None, skip: np.ndarray | int = 0
    ) -> "Query":
        """These requests. With `lengths`, each has that many events after the first `skip`."""
        lengths = self.histories.lengths[rows] if lengths is None else lengths
        events = ranges(self.histories.offsets[rows] + skip, lengths)
        return replace(
            self._with_events(events, running_total(lengths)),
            users=self.users[rows],
            now=None if self.now is None else self.now[rows],
            context=None if self.context is None else self.context[rows],
            disliked=None if self.disliked is None else self.disliked.rows(rows),
        )

    def latest(self, count: int) -> "Query":
        """With only the last `count` events of each history."""
        lengths = np.minimum(self.histories.lengths, count)
        events = ranges(self.histories.offsets[1:] - lengths, lengths)
        return self._with_events(events, running_total(lengths))

    def where(self, keep: np.ndarray) -> "Query":
        """With only the events that `keep` marks."""
        return self._with_events(keep, running_total(keep)[self.histories.offsets])

    def followed_by(self, items: Ragged) -> "Query":
        """With a list of items after each history, as usual events at the time of asking."""
        order, count = interleaving([self.histories, items]), len(items.values)

        def extended(values: np.ndarray | None, added: np.ndarray | int) -> np.ndarray | None:
            return None if values is None else np.r_[values, np.full(count, added, values.dtype)]

        return replace(
            self,
            histories=Ragged(np.r_[self.histories.values, items.values], order.offsets),
            times=extended(self.times, 0 if self.now is None else self.now[items.owners()]),
            weights=extended(self.weights, 1),
            types=extended(self.types, UNKNOWN),
        )._with_events(order.values, order.offsets)

    def _with_events(self, events: np.ndarray, offsets: np.ndarray) -> "Query":
        per_event = self.times, self.weights, self.types
        times, weights, types = (None if each is None else each[events] for each in per_event)
        histories = Ragged(self.histories.values[events], offsets)
        return replace(self, histories=histories, times=times, weights=weights, types=types)
