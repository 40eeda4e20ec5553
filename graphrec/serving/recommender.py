"""`Recommender`, a trained model that takes and returns raw ids, and `load`, which opens one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from graphrec.config import LookupSettings
from graphrec.data.arguments import check_count, check_flag, check_id, check_ids
from graphrec.data.interactions import COMMON_REPEAT_RATE
from graphrec.data.query import Query
from graphrec.data.ragged import Ragged, blocks
from graphrec.data.sampling.examples import Examples
from graphrec.data.vocabulary import UNKNOWN, as_text, report_unknown
from graphrec.errors import GraphrecError
from graphrec.graph.csr import CsrMatrix
from graphrec.jit import in_threads
from graphrec.models.resolve import configure, model_recipe, title_of
from graphrec.persistence import store
from graphrec.persistence.artifact import Artifact
from graphrec.recall.predictor import Predictor
from graphrec.recall.retriever import HISTORIES_PER_BATCH
from graphrec.serving.explanations import reasons_for
from graphrec.serving.queries import Context, EncodedRequests, QueryBuilder
from graphrec.serving.requests import MAX_BATCHED_ITEMS, Request, UnknownIds
from graphrec.serving.results import Answer, Recommendation, recommendations
from graphrec.serving.similarity import Similarity
from graphrec.tasks import TaskRunner, run_serially

Ids = Iterable[Any]

ROWS_PER_TABLE = 1 << 16
# For each field of a request, how the log message describes its unknown ids.
_UNKNOWN_LABELS = {
    "user": "users, given popular items",
    "history": "items, skipped",
    "recent": "items, skipped",
    "allow": "items in the allow list",
    "block": "items in the block list",
}


class Recommender:
    """A model that is ready to answer, as `graphrec.train` and `graphrec.load` return it.

    Unknown ids are reported to the logger "graphrec". Only `similar` raises an error for one.

    Args:
        artifact: the trained model's config, log, graph and arrays.
        device: "auto", "cpu", "cuda" or "cuda:N".

    Example:
        >>> model = graphrec.load("model")
        >>> for item, score in model.recommend("ann", k=3):
        ...     print(item, score)
    """

    def __init__(self, artifact: Artifact, device: str = "auto") -> None:
        self.artifact, self.device, self.title = artifact, device, title_of(artifact.config)
        self.config, self.summary = artifact.config, artifact.summary
        self.log, self.graph = artifact.log, artifact.graph
        self.queries = QueryBuilder(artifact.log, self.summary.latest_time)
        self.users, self.items = self.queries.users, self.queries.items
        self.retriever = model_recipe(self.config).open(artifact.arrays, device)
        self.recommends_seen = self.summary.repeat_rate > COMMON_REPEAT_RATE
        self.predictor = Predictor(self.retriever, artifact.popularity, self.recommends_seen)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.artifact, self.device)

    def __repr__(self) -> str:
        return f"Recommender({self.title}, trained on {self.log})"

    def recommend(
        self,
        user: Any = None,
        *,
        history: Ids | None = None,
        recent: Ids | None = None,
        k: int = 10,
        include_seen: bool | None = None,
        allow: Ids | None = None,
        block: Ids | None = None,
        explain: bool = False,
        context: Context = None,
    ) -> list[Recommendation]:
        """Return the k best items for a user or for a bare history, best first.

        An unknown user or an empty history gets the most popular items.

        Args:
            user: a user's raw id. Give either this or `history`.
            history: item ids, oldest first, in place of a user.
            recent: items that follow the user's own, for this answer alone.
            k: how many items to return, if that many are eligible.
            include_seen: whether the history's items may be results. By default they may if the
                log's users often repeat items.
            allow: the only items to give.
            block: items never to give.
            explain: fill in each result's `because` with the history items behind it.
            context: features' values for this request, such as `{"device": "phone"}`.

        Returns:
            A list of `Recommendation`, each of which unpacks as (item, score).

        Example:
            >>> model.recommend(history=["B00A", "B00B"], k=5, block=["B00C"])
        """
        arguments: Any = (user, history, recent, k, include_seen, allow, block, explain, context)
        ((results, unknown_ids),) = self.answer([request := Request(*arguments)])
        for field, ids in unknown_ids.items():
            given = 1 if field == "user" else len(getattr(request, field))
            report_unknown(_UNKNOWN_LABELS[field], ids, given)
        return results

    def recommend_all(
        self,
        k: int = 10,
        include_seen: bool | None = None,
        *,
        allow: Ids | None = None,
        block: Ids | None = None,
        spread: TaskRunner = run_serially,
    ) -> Iterator[pa.Table]:
        """Recommend k items to every user of the model's log.

        Args:
            k: how many items each user gets.
            include_seen: whether a user's own items may be results, as in `recommend`.
            allow: the only items to give.
            block: items never to give.
            spread: runs the shards of users. `graphrec_ray.OverRay()` runs them on Ray workers.

        Returns:
            An iterator of Arrow tables of user, item, rank and score, and title if the model has
                titles.

        Example:
            >>> table = pyarrow.concat_tables(model.recommend_all(k=20))
        """
        allowed = None if allow is block is None else np.full(len(self.items), allow is None)
        for ids, name in ((allow, "allow"), (block, "block")):
            if ids is not None and allowed is not None:
                found = self.items.find(check_ids(ids, name), _UNKNOWN_LABELS[name])
                allowed[found[found != UNKNOWN]] = name == "allow"
        include_seen = None if include_seen is None else check_flag(include_seen, "include_seen")
        k, users = min(check_count(k), len(self.items)), range(len(self.users))
        step = max(1, ROWS_PER_TABLE // max(k, 16))
        work = partial(Recommender._table, k=k, include_seen=include_seen, allowed=allowed)
        shards = [users[first : first + step] for first in users[::step]]
        return (table for _, table in spread(work, self, shards, ordered=True))

    def score(
        self, users: Ids, items: Ids, *, histories: Any = None, context: Context = None
    ) -> np.ndarray:
        """Score each pair of `users[i]` and `items[i]`.

        An unknown user has an empty history, and an unknown item no vector, edges or events.

        Args:
            users: [N] raw user ids.
            items: [N] raw item ids.
            histories: a list of items for each pair, in place of its user's events.
            context: features' values, one for all pairs or one for each. By default they are the
                user's latest.

        Returns:
            [N] scores. They are probabilities if `summary.gives_probabilities`.

        Example:
            >>> model.score(["ann", "bob"], ["B00A", "B00B"]).shape
            (2,)
        """
        users, items = check_ids(users, "users", True), check_ids(items, "items", True)
        examples, cells = self.queries.for_pairs(users, items, histories, context)
        return self.predictor.score(examples)[cells]

    def similar(self, item: Any, k: int = 10) -> list[Recommendation]:
        """Find the items nearest to one: by cosine, or without vectors by edge weight.

        Args:
            item: a raw item id. An unknown one raises `GraphrecError`.
            k: the most items to return.

        Returns:
            A list of `Recommendation`, nearest first, without `item` itself.

        Example:
            >>> neighbours = [item for item, score in model.similar("B00A", k=5)]
        """
        index = self.items.find([check_id(item, "item")])
        if index[0] == UNKNOWN:
            raise GraphrecError(f"unknown item {str(item)!r}: it has no events in the model's log")
        return recommendations(self.similarity.nearest(index, check_count(k)), self.artifact)

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        """Answer many `recommend` requests, batching those that have the same options.

        Returns an `Answer` for each request, in order. Unknown ids are in it, and are not logged.
        """
        encoded, groups = self.queries.for_requests(requests), defaultdict(list)
        lengths = (encoded.query.histories.lengths + encoded.blocked.lengths).tolist()
        for row, each in enumerate(requests):
            can_batch = each.is_batchable and not each.context and lengths[row] <= MAX_BATCHED_ITEMS
            groups[each.k, each.include_seen, None if can_batch else row].append(row)
        results: dict[int, list[Recommendation]] = {}
        for rows in groups.values():
            found = self._results([requests[row] for row in rows], encoded, np.array(rows))
            results.update(zip(rows, found, strict=True))
        return [Answer(results[row], unknown) for row, unknown in enumerate(encoded.unknown)]

    def score_items(self, request: Request, items: Sequence[Any]) -> tuple[np.ndarray, UnknownIds]:
        """Return the [C] scores of `items` for one request, and the unknown ids by field."""
        encoded, candidates = self.queries.for_requests([request]), self.items.find(items)
        if missing := np.flatnonzero(candidates == UNKNOWN).tolist():
            encoded.unknown[0]["items"] = [as_text(items[n]) for n in missing]
        examples = Examples.after(self._with_context(encoded.query, [request]), candidates[None])
        return self.predictor.score(examples)[0], encoded.unknown[0]

    def use_titles(self, items: Any, **options: Any) -> None:
        """Read the results' titles from `items`, a file or table, with the options of `read`."""
        from graphrec.data.io.catalogue import read_titles

        titles = read_titles(items, LookupSettings.parse(options), self.items)
        self.artifact = replace(self.artifact, titles=titles)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a new folder, or replace the model in one. Any other folder is refused.

        Users and items that were removed from that folder's model are left out of the saved copy.
        """
        from graphrec.incremental.retrain import save

        save(self.artifact, Path(folder).expanduser())

    def encode_context(self, users: Ids, context: Context = None) -> dict[str, np.ndarray]:
        """Encode the context features of B users as inputs of the exported ONNX network.

        Args:
            users: [B] raw user ids.
            context: features' values, as in `score`.

        Returns:
            `tokens` and `weights`, both [B, features] and padded with zeros. The dict is empty if
                the model has no context features.
        """
        empty = Query.of_histories(Ragged.from_lists([]))
        if (tokens := self.queries.with_context(empty, users, context).context) is None:
            return {}
        rows = Ragged(tokens.indices, tokens.indptr)
        shape, cells = (len(rows), rows.lengths.max(initial=1)), (rows.owners(), rows.positions())
        padded = {"tokens": np.zeros(shape, np.int64), "weights": np.zeros(shape, np.float32)}
        padded["tokens"][cells], padded["weights"][cells] = tokens.indices, tokens.data
        return padded

    @cached_property
    def edges(self) -> CsrMatrix:
        """The [items, items] edges of the first graph retriever, or else of the interest graph."""
        return self.retriever.edges or self.graph.edges

    @cached_property
    def similarity(self) -> Similarity:
        return Similarity(self.retriever, self.edges, self.config.index)

    def _results(
        self, requests: list[Request], encoded: EncodedRequests, rows: np.ndarray
    ) -> list[list[Recommendation]]:
        """Recommend for one batch of `requests`, which are the given `rows` of `encoded`.

        The requests must be alike in all but their users, histories and blocked items.
        """
        first, allowed, query, blocked = requests[0], None, encoded.query, encoded.blocked
        if len(rows) < len(query):
            query, blocked = query.rows(rows), blocked.rows(rows)
        if first.allow is not None:
            allowed = np.zeros(len(self.items), bool)
            allowed[encoded.allowed[rows[0]]] = True
        query = self._with_context(query, requests)
        found = self.predictor.recommend(query, first.k, first.include_seen, allowed, blocked)
        results, items = recommendations(found.results, self.artifact), found.results.items
        for position in np.flatnonzero(found.is_fallback).tolist():
            results[position].popular = True
        if first.explain and len(query.histories.values):
            reasons = reasons_for(self.retriever, self.edges, query, items.values, self.artifact)
            for result, because in zip(results, reasons, strict=True):
                result.because = because
        return [results[start:stop] for start, stop in pairwise(items.offsets.tolist())]

    def _with_context(self, query: Query, requests: list[Request]) -> Query:
        given = {name: [value] for name, value in (requests[0].context or {}).items()}
        users = ("" if each.user is None else each.user for each in requests)
        return self.queries.with_context(query, users, given)

    def _table(
        self, shard: range, k: int, include_seen: bool | None, allowed: np.ndarray | None
    ) -> pa.Table:
        """Recommend for a range of user indices, and return one table of `recommend_all`."""

        def best(rows: np.ndarray) -> CsrMatrix:
            query = self.queries.with_context(self.queries.for_users(shard.start + rows))
            return self.predictor.recommend(query, k, include_seen, allowed).results

        batches = blocks(len(shard), HISTORIES_PER_BATCH)
        found = CsrMatrix.stacked(*in_threads(best, batches, self.retriever.threads))
        items, titles = found.items, self.artifact.titles
        columns = {
            "user": self.users.decode(shard.start + items.owners()),
            "item": self.items.decode(items.values),
            "rank": items.positions() + 1,
            "score": found.scores,
        }
        return pa.table(columns | ({} if titles is None else {"title": titles.take(items.values)}))


def load(folder: str | PathLike[str], device: str = "auto", *, mapped: bool = False) -> Recommender:
    """Open a saved model. A damaged folder or a newer format raises `GraphrecError`.

    Args:
        folder: a folder written by `graphrec.train` or `Recommender.save`.
        device: "auto", "cpu", "cuda" or "cuda:N".
        mapped: memory-map the arrays, so that only the parts in use are read. Nothing may then
            overwrite the files.

    Returns:
        The model, ready to answer.

    Example:
        >>> graphrec.load("model", device="cpu").recommend("ann", k=3)
    """
    artifact = store.open_current(Path(folder), partial(Artifact.read, mapped=mapped))
    check_device(device, artifact)
    return Recommender(artifact, device)


def check_device(device: str, artifact: Artifact) -> None:
    """Refuse a name that is no device, and a GPU for a model that would not use it."""
    config = artifact.config
    if configure(device=device).device.startswith("cuda") and not model_recipe(config).learns:
        raise GraphrecError(f"{title_of(config)} runs on the CPU only; leave out --device {device}")
