"""One request for recommendations, with its arguments validated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphrec.data.arguments import check_context, check_count, check_flag, check_id, check_ids
from graphrec.errors import GraphrecError

LISTS = ("history", "recent", "allow", "block")
MAX_BATCHED_ITEMS = 500  # a request that involves more items than this is not batched with others

UnknownIds = dict[str, list[str]]  # ids that the model lacks, by the field that they were in


@dataclass(frozen=True)
class Request:
    """The arguments of `Recommender.recommend`."""

    user: Any = None
    history: Sequence[Any] | None = None
    recent: Sequence[Any] | None = None
    k: int = 10
    include_seen: bool | None = None
    allow: Sequence[Any] | None = None
    block: Sequence[Any] | None = None
    explain: bool = False
    context: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if (self.user is None) == (self.history is None):
            raise GraphrecError("give either a user or a history")
        check_id(self.user, "user")
        checked: dict[str, Any] = {"k": check_count(self.k)}
        for name in LISTS:
            if (ids := getattr(self, name)) is not None:
                checked[name] = list(check_ids(ids, name, ordered=name in ("history", "recent")))
        if self.include_seen is not None:
            checked["include_seen"] = check_flag(self.include_seen, "include_seen")
        checked["explain"] = check_flag(self.explain, "explain")
        check_context(self.context)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def is_batchable(self) -> bool:
        """Whether it is cheap, and can share a batch with others."""
        few = self.k + len(self.block or ()) <= MAX_BATCHED_ITEMS
        return few and self.allow is None and not self.explain
