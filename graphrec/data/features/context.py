"""What is known of a row besides its history and its candidate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from graphrec.data.features.fields import Fields, Tokens
from graphrec.data.vocabulary import Vocabulary, picked


@dataclass(frozen=True, eq=False)
class ContextFeatures:
    """`table` has each user's id, their own features, and the context of their latest row."""

    fields: Fields
    table: pa.Table

    def encode(self, users: pa.Array, owners: np.ndarray, given: pa.Table | None = None) -> Tokens:
        """Row i is of `users[owners[i]]`. Columns of `given` replace the users' latest."""
        rows, own = self._ids.find(users)[owners], [] if given is None else given.column_names
        return self.fields.encode(
            {
                name: given[name] if given is not None and name in own else picked(column, rows)
                for name, column in self._columns.items()
            }
        )

    @cached_property
    def _ids(self) -> Vocabulary:
        return Vocabulary(self.table.column(0))

    @cached_property
    def _columns(self) -> dict[str, pa.Array]:
        return {each.name: self.table[each.name].combine_chunks() for each in self.fields.each}
