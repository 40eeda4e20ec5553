"""Adding a later log's rows to a model's log, skipping duplicates and the rows of removed ids."""

import logging
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from graphrec.config import Config, ReadSettings
from graphrec.data.duplicates import LEAST_UNIX_TIME
from graphrec.data.events import Events
from graphrec.data.interactions import Interactions
from graphrec.data.io.paths import paths_in
from graphrec.data.io.reading import EVENT_SETTINGS, NoRows, as_log, read_rows
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import UNKNOWN, Vocabulary
from graphrec.errors import GraphrecError
from graphrec.files import checksum
from graphrec.incremental.merging import MIN_EVIDENCE, merged
from graphrec.persistence.tombstones import Tombstones

logger = logging.getLogger("graphrec")


@dataclass(frozen=True, eq=False)
class Ingested:
    """The merged log and its tombstones, with counts of what became of the incoming rows.

    Attributes:
        added: rows that were added.
        held: rows that were skipped because the log already had them.
        barred: rows that were skipped because their user or item had been removed.
    """

    log: Interactions
    tombstones: Tombstones
    added: int = 0
    held: int = 0
    barred: int = 0


def ingest(
    log: Interactions, source: Any, config: Config, was: Tombstones, tombstones: Tombstones
) -> Ingested:
    """Merge the rows of `source` into `log`, or raise if the two are not compatible.

    `was` are the tombstones from before this update, and `tombstones` also reflect its removals and
    restorations. Rows of ids that this update removes are left in, for the caller to drop.
    """
    so_far, removed, times = Ingested(log, tombstones), was.shared_with(tombstones), log.rows.time
    are_dates = times is not None and bool(np.median(times[::97]) >= LEAST_UNIX_TIME)
    for later, is_known in _batches(source, config, tombstones, are_dates):
        if config.read.columns.get("weight") and "weight" not in log.origin.columns:
            raise GraphrecError("the model's events have no weight; train anew to use one")
        _require_compatible(log, later := _conformed(log, later))
        # Rows of ids that this update removes stay in, since they help to detect an overlap.
        allowed = taken = removed.applied_to(later)
        if is_known or so_far.tombstones.holds(later):  # seen before: take only restored ids' rows
            taken = allowed.with_rows(allowed.rows.where(was.removed_rows(allowed.rows)))
        joined = merged(so_far.log, taken) if len(taken.rows) else so_far.log
        if len(taken.rows) and times is None and not config.update.allow_repeats:
            _require_few_repeats(so_far.log.rows, joined.rows)
        added = len(joined.rows) - len(so_far.log.rows)
        so_far = Ingested(
            joined,
            so_far.tombstones.with_ingested(later),
            so_far.added + added,
            so_far.held + len(allowed.rows) - added,
            so_far.barred + len(later.rows) - len(allowed.rows),
        )
    return so_far


def _batches(
    source: Any, config: Config, tombstones: Tombstones, are_dates: bool
) -> list[tuple[Interactions, bool]]:
    """Read `source` as up to two logs: the files not seen before, and those already ingested.

    Each log comes with a flag, which is true for the files that were already ingested.
    """
    if isinstance(source, Interactions):
        if source.origin.session_gap:
            raise GraphrecError("read the new log without session_gap; the update cuts it")
        meanings = config.read.model_dump(include={*EVENT_SETTINGS} - {"session_gap", "k_core"})
        return [(as_log(source, ReadSettings(**meanings)).with_rows(source.logged_rows), False)]
    groups: dict[bool, Any] = {False: source} if source is not None else {}
    if tombstones.batches and (paths := paths_in(source)):
        groups, seen = {}, set(tombstones.batches)
        for path in paths:
            groups.setdefault((digest := checksum(path)) in seen, []).append(path)
            seen.add(digest)
    batches = []
    for is_known, group in sorted(groups.items()):
        try:
            batches.append((read_rows(group, config.read, are_dates), is_known))
        except NoRows as empty:
            logger.warning(empty)
    return batches


def _conformed(held: Interactions, later: Interactions) -> Interactions:
    """Return the later rows in the form of the model's log: its spelling of ids, and its columns.

    If the model's rows have no positive amounts, only the amounts of returns are kept.
    """
    users, items = _respelled(later.users, held.users), _respelled(later.items, held.items)
    rows, columns = replace(later.rows, users=users, items=items), dict(later.origin.columns)
    if held.rows.type is None:  # format 1 kept only the types' weights
        rows = replace(rows, type=None)
    if "weight" not in held.origin.columns:
        columns.pop("weight", None)
    if rows.amount is not None and not (held.rows.filled("amount") > 0).any():
        if (has_returns := (rows.amount < 0).any()) and held.rows.amount is held.rows.type is None:
            raise GraphrecError(
                "the new rows have returns, and the model does not hold what they would cancel; "
                "train anew, or ignore a quantity with --columns weight="
            )
        returns = np.where(rows.amount < 0, rows.amount, np.float32("nan"))
        rows = replace(rows, amount=returns if has_returns else None)
    return Interactions(rows, replace(later.origin, columns=columns))


def _respelled(ids: Vocabulary, held: Vocabulary) -> Vocabulary:
    """Return `ids`, spelled as in `held` where the two differ only in case or trailing zeros.

    A model of format 1 may hold 17 as 17.000000000, and a UUID in lower case.
    """
    if not re.fullmatch(r"-?\d+\.\d*0|[0-9a-f-]{36}", held.ids[0].as_py()):
        return ids
    held_keys, later_keys = (
        pc.replace_substring_regex(pc.utf8_lower(each.ids), r"\.0+$|(\.\d*[1-9])0+$", r"\1")
        for each in (held, ids)
    )
    matches = held.ids.take(pc.index_in(later_keys, held_keys))
    is_unknown = held.encode(ids.ids) == UNKNOWN
    return Vocabulary(pc.if_else(is_unknown, pc.coalesce(matches, ids.ids), ids.ids))


def _require_compatible(held: Interactions, later: Interactions) -> None:
    """Raise if the later log cannot be merged with the model's.

    They must agree on columns, negatives, time scale and type weights, and the later one must not
    look as if its user and item columns were swapped.
    """
    for role in ("time", "history", "label", "type", "weight"):
        if role in held.origin.columns and role not in later.origin.columns:
            raise GraphrecError(
                f"the model's events have a {role} column, and the new ones have none"
            )
        if role in later.origin.columns and role not in held.origin.columns and role != "label":
            raise GraphrecError(
                f"the model's events have no {role}; train anew to use it, "
                f"or ignore the new ones' with --columns {role}="
            )
    if later.has_real_negatives and not held.has_real_negatives:
        raise GraphrecError("the new rows have negatives, and the model's have none; train anew")
    if held.rows.time is not None and len(later.rows):
        early, late = sorted(each.rows.filled("time").max() for each in (held, later))
        if early < LEAST_UNIX_TIME and late > 3 * LEAST_UNIX_TIME:
            raise GraphrecError(
                "the new times are on another clock than the model's; see --time-format"
            )
    for name, weight in later.origin.type_weights.items():
        if held.origin.type_weights.get(name, weight) != weight:
            raise GraphrecError(f"an update cannot change the weight of {name!r}; train anew")

    def share_known(users: Any, items: Any) -> float:
        known = held.users.encode(users.ids[:1000]), held.items.encode(items.ids[:1000])
        return float(np.mean(np.concatenate(known) != UNKNOWN))

    if len(later.rows) < MIN_EVIDENCE:
        return
    if share_known(later.items, later.users) > 0.5 + share_known(later.users, later.items):
        raise GraphrecError("the new log's users are the model's items; name them with --columns")


def _require_few_repeats(held: Events, joined: Events) -> None:
    """Raise if known users' new events repeat their items far more often than usual.

    Without times, that is the only sign that the same events were sent twice.
    """
    known = Ragged(joined.sequences.values, joined.sequences.offsets[: len(held.users) + 1])
    of_known_users = known.offsets[-1] - len(held)
    before, now = (each.count_distinct().sum() for each in (held.sequences, known))
    repeats, usual = of_known_users - (now - before), 1 - before / len(held)
    if repeats >= MIN_EVIDENCE and repeats > (0.3 + 2 * usual) * of_known_users:
        raise GraphrecError(
            f"{repeats:,} of the new events repeat ones that the model holds, and without times an "
            "overlap cannot be told; give only new events, or --set update.allow_repeats=true"
        )
