"""Where a log came from, and which of its rows were left out."""

from dataclasses import dataclass, field
from typing import Any

from graphrec.config import Role


@dataclass(frozen=True)
class Origin:
    """The files, columns and settings that a log was read with, and counts of the rows removed.

    `positive_when` is the labelling rule in words, and `settings` has the read settings that differ
    from their defaults.
    """

    files: list[str] = field(default_factory=list)
    format: str = ""
    columns: dict[Role, str] = field(default_factory=dict)
    unused_columns: list[str] = field(default_factory=list)
    rows_without_ids: int = 0
    rows_without_labels: int = 0
    positive_when: str = ""
    type_weights: dict[str, float | None] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    rows_outside_core: int = 0
    rows_with_false_times: int = 0
    duplicate_rows: int = 0
    rows_returned: int = 0  # returns, what they cancelled, and rows that weigh 0
    rows_joined: int = 0  # positives merged into the impressions that they followed
    rows_rerated: int = 0

    @property
    def session_gap(self) -> float | None:
        return self.settings.get("session_gap")

    def omissions(self) -> list[str]:
        """A sentence for each kind of row that was left out."""
        counts = {
            "Rows left out for having no user or no item": self.rows_without_ids,
            "Rows left out for their type, or for no rating": self.rows_without_labels,
            "Rows left out for a time that cannot be true": self.rows_with_false_times,
            "Duplicate rows, which count once": self.duplicate_rows,
        }
        return _counted(counts)

    def revisions(self) -> list[str]:
        """A sentence for each way in which later rows changed earlier ones."""
        counts = {
            "Returns, what they cancel, and rows that weigh 0": self.rows_returned,
            "Events that turn an earlier impression positive": self.rows_joined,
            "Ratings replaced by a later one": self.rows_rerated,
        }
        return _counted(counts)


def _counted(counts: dict[str, int]) -> list[str]:
    return [f"{what}: {count:,}." for what, count in counts.items() if count]
