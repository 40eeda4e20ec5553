"""Lists of ids as people write them: between commas, or one on each line of a file.

An id may itself hold commas or quotes, so each reader asks which texts are ids of the model.
"""

import csv
import io
from collections.abc import Callable
from itertools import compress, pairwise
from pathlib import Path

import numpy as np

from graphrec.errors import GraphrecError

AreIds = Callable[[list[str]], np.ndarray]  # whether each text is an id of the model

_MOST_PARTS = 8  # the most comma-separated parts of an unquoted id within a longer list


def comma_list(text: str | None) -> list[str]:
    """Split at commas. As in a CSV, a part with a comma of its own goes in double quotes."""
    try:
        parts = next(csv.reader([" ".join((text or "").splitlines())], skipinitialspace=True))
    except csv.Error as error:
        raise GraphrecError(f"cannot read a comma list: {error}") from None
    return [part.strip() for part in parts if part.strip()]


def split_ids(text: str, are_ids: AreIds, source: str) -> list[str]:
    """Split a comma list into ids, keeping together any run of parts that is itself a known id.

    Text that can be read in two ways raises an error that starts with `source`.
    """
    if "," not in text and '"' not in text:
        return [text.strip(" ")] if text.strip() else []
    if '"' in text:  # then its quotes say where ids end, unless they are part of one id
        ids, whole = comma_list(text), text.strip()
        is_whole, *known = are_ids([whole, *ids])
        if is_whole and ids != [whole] and ids and all(known):
            raise _ambiguous(source, whole, ids)
        return [whole] if is_whole else ids
    parts = text.split(",")
    spans = {(0, len(parts))} | {
        (start, stop)
        for start in range(len(parts))
        for stop in range(start + 2, min(start + _MOST_PARTS, len(parts)) + 1)
    }
    joined = {span: ",".join(parts[slice(*span)]).strip() for span in sorted(spans)}
    found = list(compress(joined, are_ids([*joined.values()])))
    for first, second in pairwise(found):
        if second[0] < first[1]:  # they overlap
            if (0, len(parts)) not in found:
                raise _ambiguous(source, joined[first], comma_list(joined[first]))
            found = [(0, len(parts))]
            break
    for span in reversed(found):
        if (apart := comma_list(joined[span])) and are_ids(apart).all():
            raise _ambiguous(source, joined[span], apart)
        parts[slice(*span)] = [joined[span]]
    return [part.strip() for part in parts if part.strip()]


def read_item_list(path: Path, are_ids: AreIds, encoding: str = "utf-8") -> list[str]:
    """Read one id from each line, with optional CSV quotes. A header is read as an id too."""
    try:
        text = path.expanduser().read_bytes().decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        cause = f"cannot be read as {encoding}; save it as UTF-8: {error}"
        raise GraphrecError(f"{path}: {cause}") from None
    lines = io.StringIO(text, newline="").readlines()
    unclear = [number for number, line in enumerate(lines) if "," in line or '"' in line]
    for number in compress(unclear, are_ids([lines[number].strip() for number in unclear])):
        whole = lines[number].strip()
        if len(inner := comma_list(whole)) == 1 and inner != [whole] and are_ids(inner).all():
            raise _ambiguous(str(path), whole, inner)
        lines[number] = f"{_quoted(whole)}\n"
    try:
        reader = csv.reader(lines, strict=True)
        rows = [[cell.strip() for cell in row if cell.strip()] for row in reader]
    except csv.Error as error:
        raise GraphrecError(f"{path}: expected one id on each line: {error}") from None
    if wide := next((row for row in rows if len(row) > 1), None):
        raise GraphrecError(
            f"{path}: expected one id on each line, not {', '.join(wide[:3])}; "
            "if that is an id that the model lacks, put it in double quotes"
        )
    return [cell for row in rows for cell in row]


def _ambiguous(source: str, whole: str, parts: list[str]) -> GraphrecError:
    apart = ",".join(map(_quoted, parts)) + "," * (len(parts) == 1)
    return GraphrecError(
        f"{source}: {whole!r} can be read in two ways; with the double quotes, write "
        f"'{_quoted(whole)}' for that one id, or '{apart}' for {' and '.join(map(repr, parts))}"
    )


def _quoted(id: str) -> str:
    return '"' + id.replace('"', '""') + '"'
