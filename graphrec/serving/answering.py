"""Requests answered in as few batches as they allow."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from graphrec.data.ragged import Ragged
from graphrec.data.sampling.examples import Examples, Histories
from graphrec.data.vocabulary import UNKNOWN, as_text, as_texts
from graphrec.graph.csr import CsrMatrix
from graphrec.serving.explanations import reasons_for
from graphrec.serving.opened import Opened
from graphrec.serving.requests import USUAL_LENGTH, EncodedRequests, Request
from graphrec.serving.results import Answer, Recommendation, Unknown


def answer(model: Opened, requests: Sequence[Request]) -> list[Answer]:
    asked, groups = EncodedRequests.of(requests, model.log), defaultdict(list)
    lengths = (asked.histories.lengths + asked.blocked.lengths).tolist()
    for row, each in enumerate(requests):
        shares = each.is_usual and not each.context and lengths[row] <= USUAL_LENGTH
        groups[each.k, each.include_seen, None if shares else row].append(row)
    results: dict[int, list[Recommendation]] = {}
    for rows in groups.values():
        found = _results(model, [requests[row] for row in rows], asked, np.array(rows))
        results.update(zip(rows, found, strict=True))
    return [Answer(results[row], unknown) for row, unknown in enumerate(asked.unknown)]


def score_items(
    model: Opened, request: Request, items: Sequence[Any]
) -> tuple[np.ndarray, Unknown]:
    """Each item's score for one request, and the unknown ids."""
    asked, candidates = EncodedRequests.of([request], model.log), model.items.find(items)
    (strangers,) = asked.unknown
    if len(places := np.flatnonzero(candidates == UNKNOWN)):
        strangers["items"] = [as_text(items[place]) for place in places.tolist()]
    examples = Examples.after(_with_context(model, asked.histories, [request]), candidates[None])
    return model.shown(model.retriever.predict(examples)[0]), strangers


def named(model: Opened, found: CsrMatrix, scores: np.ndarray) -> list[Recommendation]:
    items = found.items.values
    results = list(map(Recommendation, model.items.decode(items).to_pylist(), scores.tolist()))
    if model.trained.titles is not None:
        for result, title in zip(results, model.titles(items), strict=True):
            result.title = title
    return results


def _results(
    model: Opened, requests: list[Request], asked: EncodedRequests, rows: np.ndarray
) -> list[list[Recommendation]]:
    """For requests that are alike in all but their users, histories and blocked items."""
    first, allowed = requests[0], None
    histories = _with_context(model, asked.histories.rows(rows), requests)
    if first.allow is not None:
        allowed = np.zeros(len(model.items), bool)
        allowed[asked.allowed[rows[0]]] = True
    users, blocked = asked.users[rows], asked.blocked.rows(rows)
    found = model.best(histories, first.k, first.include_seen, allowed, users, blocked)
    are_counts = np.repeat(histories.lengths == 0, found.items.lengths)
    results = named(model, found, found.scores)
    for result, is_count, score in zip(results, are_counts, found.scores.tolist(), strict=True):
        if is_count or model.retriever.is_filler(score):
            result.popular = True
    if first.explain and len(histories.values):
        reasons = reasons_for(model, histories, found.items.values)
        for result, because in zip(results, reasons, strict=True):
            result.because = because
    return [results[start:stop] for start, stop in pairwise(found.items.offsets.tolist())]


def _with_context(model: Opened, lists: Ragged, requests: list[Request]) -> Histories:
    given, tokens = requests[0].context, None
    if given or model.profiles:
        users = as_texts("" if each.user is None else each.user for each in requests)
        tokens = model.tokens(users, {name: [value] for name, value in (given or {}).items()})
    return Histories(lists.values, lists.offsets, tokens)
