"""Context features: what is known about a request besides its history and its candidate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from graphrec.data.features.fields import Fields, Tokens
from graphrec.data.vocabulary import Vocabulary, picked


@dataclass(frozen=True, eq=False)
class ContextFeatures:
    """Encodes the features of a user and of their request.

    Attributes:
        fields: the fitted encoders of the user and context columns.
        table: a row for each user, with their id, their features and their latest row's context.
    """

    fields: Fields
    table: pa.Table

    def encode(self, users: pa.Array, owners: np.ndarray, given: pa.Table | None = None) -> Tokens:
        """Return [len(owners), tokens] features, where row i is for the user id `users[owners[i]]`.

        A column of `given` has a value for each row, and overrides the users' stored values.
        """
        rows, own = self._ids.find(users)[owners], [] if given is None else given.column_names
        columns = {
            name: given[name] if given is not None and name in own else picked(column, rows)
            for name, column in self._columns.items()
        }
        return self.fields.encode(columns)

    @cached_property
    def _ids(self) -> Vocabulary:
        return Vocabulary(self.table.column(0))

    @cached_property
    def _columns(self) -> dict[str, pa.Array]:
        return {each.name: self.table[each.name].combine_chunks() for each in self.fields.each}
