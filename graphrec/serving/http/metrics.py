"""Prometheus metrics. No label takes free text from a request, so the series are bounded."""

import time
from collections.abc import Iterator

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graphrec.serving.http.reloader import ModelReloader

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_ROUTES = ("/recommend", "/similar", "/score", "/health", "/metrics")


class Metrics(Collector):
    """The server's registry: latency, unknown ids, the served model and its reloads."""

    def __init__(self, reloader: ModelReloader) -> None:
        self.reloader, self.registry = reloader, prometheus.CollectorRegistry()
        self.registry.register(self)
        prometheus.ProcessCollector(registry=self.registry)
        self.seconds = prometheus.Histogram(
            "graphrec_request_seconds",
            "From a request's arrival to its answer.",
            ("route", "status"),
            buckets=_BUCKETS,
            registry=self.registry,
        )
        self.unknown = prometheus.Counter(
            "graphrec_unknown_ids", "Ids that the model lacks.", ("field",), registry=self.registry
        )

    def collect(self) -> Iterator[Metric]:
        (model, version), reloader = self.reloader.served, self.reloader
        facts = {"version": version, "model": model.title}
        yield InfoMetricFamily("graphrec_model", "The model that is being served.", facts)
        yield CounterMetricFamily("graphrec_models_loaded", "Models taken up.", reloader.loads)
        yield CounterMetricFamily("graphrec_models_refused", "Damaged models.", reloader.refusals)


class Timing:
    """Middleware that records each request's duration, by route and status."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.seconds = app, metrics.seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self.app(scope, receive, noting)
        finally:
            route = scope["path"] if scope["path"] in _ROUTES else "other"
            self.seconds.labels(route, status).observe(time.perf_counter() - started)
