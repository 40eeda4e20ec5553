"""Routes that refuse any part of a request that they would otherwise ignore."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Coroutine
from typing import Any, TypeVar
from urllib.parse import parse_qs

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError

Message = TypeVar("Message", bound=BaseModel)


class StrictRoute(APIRoute):
    """Takes a body only if it declares one, and a query only if it documents its parameters."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()
        takes_body = self.body_field is not None
        takes_query = "parameters" in (self.openapi_extra or {})

        async def checked(request: Request) -> Response:
            route, headers = f"{request.method} {self.path}", request.headers
            if request.scope["query_string"] and not takes_query:
                advice = "; put the fields in the body" * takes_body
                raise HTTPException(422, f"the query: {route} takes none{advice}")
            if takes_body:
                return await handler(_JsonRequest(request.scope, request.receive))
            if int(headers.get("content-length", 0)) or "transfer-encoding" in headers:
                advice = "; put the fields in the query" * takes_query
                raise HTTPException(422, f"the body: {route} takes none{advice}")
            return await handler(request)

        return checked


def query_fields(request: Request, lists: Collection[str] = ()) -> dict[str, Any]:
    """The query's parameters. Those named in `lists` may be repeated, and come as lists."""
    try:
        query = request.scope["query_string"].decode()
        given = parse_qs(query, keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise HTTPException(422, "the query: it is not UTF-8") from None
    for name, values in given.items():
        if len(values) > 1 and name not in lists:
            raise _repeated(name)
    return {name: values if name in lists else values[0] for name, values in given.items()}


def validate_query(message: type[Message], fields: dict[str, Any]) -> Message:
    """Check a query's fields, and report a mistake as one in a body is reported."""
    try:
        return message.model_validate(fields)
    except ValidationError as error:
        errors = [{**each, "loc": ("query", *each["loc"])} for each in error.errors()]
        raise RequestValidationError(errors) from None


class _JsonRequest(Request):
    async def json(self) -> Any:
        return json.loads(await self.body(), object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON parsers keep only the last value of a repeated key."""
    if len(fields := dict(pairs)) < len(pairs):
        raise _repeated(Counter(name for name, _ in pairs).most_common(1)[0][0])
    return fields


def _repeated(name: str) -> HTTPException:
    return HTTPException(422, f"{name[:100]!a}: give it only once")
