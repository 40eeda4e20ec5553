"""The FastAPI app: its routes, middleware and error responses."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, HTTPException, Response
from fastapi import Request as HttpRequest
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel
from pydantic_core import to_json

from graphrec.data.io.id_lists import split_ids
from graphrec.data.vocabulary import UNKNOWN
from graphrec.errors import GraphrecError
from graphrec.serving.http import messages
from graphrec.serving.http.auth import AuthMiddleware
from graphrec.serving.http.batching import Batcher
from graphrec.serving.http.metrics import Metrics, Timing
from graphrec.serving.http.reloader import ModelReloader
from graphrec.serving.http.routing import StrictRoute, query_fields, validate_query
from graphrec.serving.requests import LISTS, Request
from graphrec.serving.results import Recommendation
from graphrec.version import __version__

_ASSETS = "/docs-assets"  # served from here, so that the docs page contacts no CDN
_PROBLEMS: dict[int | str, Any] = {
    status: {"model": messages.Problem, "description": description}
    for status, description in {
        400: "The body is not text",
        401: "No token, or a wrong one",
        403: "The Host needs a token",
        409: "The model has no such feature",
        413: "The body is too large",
        422: "A field is wrong, or past its limit",
    }.items()
}
_DENIED: dict[int | str, Any] = {
    status: {"description": _PROBLEMS[status]["description"], "content": {"application/json": {}}}
    for status in (401, 403, 422)
}
_NO_ITEM: dict[int | str, Any] = {404: {"model": messages.Problem, "description": "No such item"}}


def create_app(folder: Path, token: str | None = None, device: str = "cpu") -> FastAPI:
    """Build the app that serves the model in `folder`, and reloads it when it is replaced."""
    reloader = ModelReloader(folder, device)
    metrics = Metrics(reloader)
    # A cheap request is answered on the event loop, which is quickest. A costly one would hold
    # the others up, so it goes to a thread.
    executor = ThreadPoolExecutor(1)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with reloader.watching(), executor:
            yield

    app = FastAPIOffline(
        title="graphrec", version=__version__, lifespan=lifespan, static_url=_ASSETS, redoc_url=None
    )
    app.router.route_class = StrictRoute
    app.add_middleware(AuthMiddleware, token=token, assets=_ASSETS)
    app.add_middleware(Timing, metrics=metrics)
    app.add_exception_handler(GraphrecError, _conflict)
    app.add_exception_handler(RequestValidationError, _invalid)
    app.add_exception_handler(405, _wrong_method)

    def guarded(
        problems: dict[int | str, Any] = _PROBLEMS, query: type[BaseModel] | None = None
    ) -> dict[str, Any]:
        """Return the route arguments that document its errors, token and query in OpenAPI."""
        extra: dict[str, Any] = {"security": [{"token": []}] * bool(token)}
        if query:
            extra["parameters"] = messages.query_parameters(query)
        return {"responses": problems, "openapi_extra": extra}

    def split(name: str, texts: list[str]) -> list[str]:
        """Split the comma lists given for the query parameter `name` into one list of ids."""
        items = reloader.served.model.items
        try:
            lists = [
                split_ids(text, lambda ids: items.find(ids) != UNKNOWN, name) for text in texts
            ]
        except GraphrecError as error:
            raise HTTPException(422, str(error)) from None
        return [id for ids in lists for id in ids]

    def reply(version: str, unknown: dict[str, list[str]], **content: Any) -> Response:
        for field, ids in unknown.items():
            metrics.unknown.labels(field).inc(len(ids))
        body = to_json({**content, "unknown": unknown, "version": version})
        return Response(body, media_type="application/json")

    def answer(requests: Sequence[Request]) -> list[Response]:
        model, version = reloader.served
        answers = model.answer(requests)
        return [reply(version, unknown, items=_rows(results)) for results, unknown in answers]

    batcher = Batcher(answer)

    async def recommended(request: Request) -> Response:
        if request.is_batchable:
            return await batcher.ask(request)
        return (await asyncio.wrap_future(executor.submit(answer, [request])))[0]

    @app.post("/recommend", response_model=messages.Results, **guarded())
    async def recommend(body: messages.Recommend) -> Response:
        """The best items for a user or a history. An unknown user gets popular items."""
        return await recommended(Request(**vars(body)))

    @app.get(
        "/recommend", response_model=messages.Results, **guarded(query=messages.RecommendQuery)
    )
    async def recommend_by_query(request: HttpRequest) -> Response:
        """The same without `context`. A list is a repeated parameter, or has commas between ids."""
        fields = query_fields(request, LISTS)
        fields |= {name: split(name, fields[name]) for name in LISTS if name in fields}
        return await recommended(Request(**vars(validate_query(messages.RecommendQuery, fields))))

    @app.get(
        "/similar",
        response_model=messages.Results,
        **guarded(_PROBLEMS | _NO_ITEM, messages.SimilarQuery),
    )
    async def similar(request: HttpRequest) -> Response:
        """The items nearest to one."""
        query = validate_query(messages.SimilarQuery, query_fields(request))
        model, version = reloader.served
        try:
            results = await asyncio.wrap_future(executor.submit(model.similar, query.item, query.k))
        except GraphrecError as error:
            raise HTTPException(404, str(error)) from None
        return reply(version, {}, items=_rows(results))

    @app.post("/score", response_model=messages.ScoreResults, **guarded())
    async def score(body: messages.Score) -> Response:
        """A score for each item, after a user's events or a history."""
        model, version = reloader.served
        request = Request(body.user, body.history, body.recent, context=body.context)
        scoring = executor.submit(model.score_items, request, body.items)
        scores, unknown = await asyncio.wrap_future(scoring)
        return reply(version, unknown, scores=scores.tolist())

    @app.get("/health", responses={403: _DENIED[403], 422: _PROBLEMS[422]})
    async def health() -> messages.Health:
        """Needs no token."""
        model, version = reloader.served
        sizes = {"users": len(model.users), "items": len(model.items)}
        return messages.Health(
            status="ok", version=version, model=model.title, refused=reloader.refusing, **sizes
        )

    @app.get("/metrics", response_class=PlainTextResponse, **guarded(_DENIED))
    async def scrape() -> Response:
        """For Prometheus."""
        text = prometheus.generate_latest(metrics.registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

    if token:  # the middleware checks it before a body is read, which a dependency cannot
        schemes = {"token": {"type": "http", "scheme": "bearer"}}
        app.openapi()["components"]["securitySchemes"] = schemes
    return app


def _rows(results: list[Recommendation]) -> list[dict[str, Any]]:
    """Convert results to JSON objects, leaving out the optional fields that are empty."""
    rows = [{"item": item, "score": score} for item, score in results]
    for row, result in zip(rows, results, strict=True):
        because = [reason._asdict() for reason in result.because]
        optional = (("title", result.title), ("popular", result.popular), ("because", because))
        row.update(pair for pair in optional if pair[1])
    return rows


async def _conflict(_: Any, error: Exception) -> Response:
    return _problem(409, str(error))


async def _invalid(_: Any, error: Any) -> Response:
    """Answer 422 with the first error. The input is not echoed: it may be large, or not text."""
    first = error.errors()[0]
    part, *fields = first["loc"]
    location = fields[0] if fields and first["type"] != "json_invalid" else f"the {part}"
    return _problem(422, f"{location}: {first['msg'].removeprefix('Value error, ')}")


async def _wrong_method(request: Any, _: Exception) -> Response:
    """Answer 405 with all the path's methods. Starlette would list only its first route's."""
    routes = [each for each in request.app.routes if each.path == request.url.path]
    allowed = ", ".join(sorted(method for each in routes for method in each.methods))
    return _problem(405, f"use {allowed or 'GET'}", {"Allow": allowed or "GET"})


def _problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps({"detail": detail[:300]}), status, headers, "application/json")
