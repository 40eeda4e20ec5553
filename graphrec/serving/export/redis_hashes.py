"""Vectors and neighbour lists as Redis hashes, which all change in one transaction.

Ids are fields of a hash and never part of a key, so no id can reach another key.
"""

import json
import re
import secrets
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import redis

from graphrec.data.io.vectors import Vectors
from graphrec.errors import GraphrecError
from graphrec.serving.export import tables
from graphrec.serving.recommender import Recommender

HASHES = ("about", "items", "users", "neighbours")
_FIELDS_PER_COMMAND = 1024
_STAGED_SECONDS = 3600  # what a killed export has written expires by itself
_MARKER_FIELD = "graphrec"

Chunks = Iterator[dict[Any, Any]]


def write_redis(model: Recommender, url: str, prefix: str, k: int) -> None:
    """Replace the hashes under `prefix` with the model's vectors and k neighbours per item."""
    try:
        with redis.Redis.from_url(url, socket_connect_timeout=5, socket_timeout=60) as client:
            _publish(client, _contents(model, k), prefix)
    except GraphrecError:
        raise
    except (redis.RedisError, TypeError, ValueError) as error:
        cause = re.sub(r"Command # .* caused error: |'.*'", "", str(error), flags=re.DOTALL)
        raise GraphrecError(f"{without_password(url)}: {cause[:200]}") from None


def without_password(url: str) -> str:
    """Strip every part of the URL that may hold a password, even one with an unescaped @ or ?."""
    scheme, _, rest = url.partition("://")
    location, _, query = rest.partition("?")
    return f"{scheme}://{'…' if '@' in query else location.rpartition('@')[2]}"


def _publish(client: redis.Redis, contents: dict[str, Chunks], prefix: str) -> None:
    """Write the hashes under temporary keys, then rename them all in one transaction."""
    live = {name: f"{prefix}:{name}" for name in HASHES}
    staged = {name: f"{prefix}:staged:{secrets.token_hex(8)}" for name in contents}
    is_ours = client.type(live["about"]) == b"hash" and client.hexists(live["about"], _MARKER_FIELD)
    if client.exists(*live.values()) and not is_ours:
        raise GraphrecError(f"Redis has other data under '{prefix}:'; choose another --prefix")
    try:
        sizes = dict.fromkeys(staged.values(), 0)
        for name, chunks in contents.items():
            for chunk in filter(None, chunks):
                writing = client.pipeline()
                writing.hset(staged[name], mapping=chunk)
                for key in sizes:
                    writing.expire(key, _STAGED_SECONDS)
                writing.execute()
                sizes[staged[name]] += len(chunk)
        with client.pipeline() as switch:
            switch.watch(*sizes)
            if any(switch.hlen(key) != size for key, size in sizes.items()):
                raise GraphrecError("Redis has evicted part of the export; give it more memory")
            switch.multi()
            switch.unlink(*live.values())  # RENAME alone would free them while readers wait
            for name, key in staged.items():
                if sizes[key]:
                    switch.rename(key, live[name])
                    switch.persist(live[name])
            switch.execute()
    finally:
        client.unlink(*staged.values())


def _contents(model: Recommender, k: int) -> dict[str, Chunks]:
    """Return the fields of each hash by its name, in chunks that are each sent as one command."""
    about: dict[str, bytes | str] = {_MARKER_FIELD: "1", "model": model.title}
    contents = {"about": iter([about]), "neighbours": _neighbour_lists(model, k)}
    if (vectors := model.retriever.vectors) is not None:
        about["dim"] = str(vectors.shape[1])
        contents["items"] = _packed(tables.item_vectors(model))
        contents["users"] = _packed(tables.user_vectors(model))
    return contents


def _packed(vectors: Vectors) -> Chunks:
    """Yield chunks that map each id to its vector, as little-endian float32 bytes."""
    for first in range(0, len(vectors), _FIELDS_PER_COMMAND):
        rows = slice(first, first + _FIELDS_PER_COMMAND)
        packed = (each.tobytes() for each in vectors.values[rows].astype("<f4"))
        yield dict(zip(vectors.ids.ids[rows].to_pylist(), packed, strict=True))


def _neighbour_lists(model: Recommender, k: int) -> Chunks:
    """Yield chunks that map each item id to a JSON list of [neighbour, score] pairs."""
    for table in tables.neighbours(model, k):
        scores = table["score"].to_numpy().astype(float).round(6).tolist()
        rows = zip(table["item"].to_pylist(), table["neighbour"].to_pylist(), scores, strict=True)
        yield {
            item: json.dumps([row[1:] for row in own], separators=(",", ":"))
            for item, own in groupby(rows, itemgetter(0))
        }
