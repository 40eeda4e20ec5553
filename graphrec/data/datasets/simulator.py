"""Synthetic logs from the paper's interest delay model, where each item's domain is known."""

from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from graphrec.data.interactions import Interactions
from graphrec.data.io.reading import read
from graphrec.data.io.writing import write_tables
from graphrec.settings import Settings

_EVENTS_PER_CHUNK = 1 << 20
_START, _YEAR = 1_700_000_000, 365 * 86_400


class Simulator(Settings):
    """Generates a synthetic click log whose items belong to known interest domains.

    A user clicks inside one domain for `period` clicks, then picks a domain again.

    Args:
        events: the total number of clicks.
        items: the size of the catalogue. Some items may get no click.
        domains: how many domains the items are divided among.
        period: how many clicks a user makes before picking a domain again.
        events_per_user: the mean number of clicks per user, which is geometrically distributed.
        interests: how many domains each user moves between.
        noise: the share of clicks that fall in a random domain instead.
        skew: inside a domain, the item of rank r is picked in proportion to r ** −skew.
        seed: the random seed. Equal settings give the same log.

    Example:
        >>> simulator = graphrec.Simulator(events=1000, items=100, domains=5)
        >>> log = simulator.log()
        >>> simulator.item_domains.shape
        (100,)
    """

    events: PositiveInt = 60_000
    items: PositiveInt = 6_000
    domains: PositiveInt = 60
    period: PositiveInt = 5
    events_per_user: Annotated[float, Field(ge=1)] = 12
    interests: PositiveInt = 3
    noise: Annotated[float, Field(ge=0, le=1)] = 0.1
    skew: NonNegativeFloat = 0.5
    seed: NonNegativeInt = 0

    @cached_property
    def item_domains(self) -> np.ndarray:
        """[items] true domain numbers of the items "i0", "i1", and so on."""
        return np.random.default_rng(self.seed).permutation(self.items) % self.domains

    def log(self) -> Interactions:
        """Generate the whole log in memory, as `graphrec.read` would return it."""
        return read(pa.concat_tables(self.tables()))

    def write(self, path: str | PathLike[str]) -> None:
        """Write user, item and time to CSV or Parquet, in bounded memory."""
        write_tables(self.tables(), Path(path))

    def tables(self) -> Iterator[pa.Table]:
        """Yield the log as tables of user, item and time. No user spans two tables."""
        rng = np.random.default_rng([self.seed, 1])
        members = np.argsort(self.item_domains, kind="stable")
        sizes = np.bincount(self.item_domains)
        starts = np.cumsum(sizes) - sizes
        popularity = np.cumsum(np.arange(1.0, sizes.max() + 1) ** -self.skew)
        users_so_far = 0
        for done in range(0, self.events, _EVENTS_PER_CHUNK):
            size = min(_EVENTS_PER_CHUNK, self.events - done)
            users, steps = self._users(size, rng)
            domains = self._domains(users, steps, len(sizes), rng)
            ranks = np.searchsorted(popularity, rng.random(size) * popularity[sizes[domains] - 1])
            first_times = rng.integers(_START, _START + _YEAR, users[-1] + 1)
            columns = {
                "user": _named("u", users + users_so_far),
                "item": _named("i", members[starts[domains] + ranks]),
                "time": first_times[users] + 3600 * steps,
            }
            yield pa.table(columns)
            users_so_far += users[-1] + 1

    def _users(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each click's user, and how many clicks that user has made before."""
        is_first = rng.random(size) < 1 / self.events_per_user
        is_first[0] = True
        users = np.cumsum(is_first) - 1
        return users, np.arange(size) - np.flatnonzero(is_first)[users]

    def _domains(
        self, users: np.ndarray, steps: np.ndarray, num_domains: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw each click's domain: the user's interest for that period, or a random one."""
        interests = rng.integers(num_domains, size=(users[-1] + 1, self.interests))
        periods = np.cumsum(steps % self.period == 0) - 1
        domains = interests[users, rng.integers(self.interests, size=periods[-1] + 1)[periods]]
        is_noise = rng.random(len(users)) < self.noise
        domains[is_noise] = rng.integers(num_domains, size=is_noise.sum())
        return domains


def _named(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")
