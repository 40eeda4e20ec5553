"""HTTP connections that are closed when the client stalls."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

TIMEOUT_SECONDS = 10.0


class TimedProtocol(HttpToolsProtocol):
    """A client has `TIMEOUT_SECONDS` to begin a request, to finish it, and to take the answer.

    uvicorn's own timeout covers only the silence after an answer, and any byte cancels it.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_clock()
        self._timer = self.loop.call_at(self._due, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._restart_clock()
        super().on_message_begin()

    def on_response_complete(self) -> None:
        self._restart_clock()
        super().on_response_complete()

    def _restart_clock(self) -> None:
        """Push the deadline back. The timer is left alone, as resetting it would cost more."""
        self._due = self.loop.time() + TIMEOUT_SECONDS

    def _check(self) -> None:
        """Abort the connection if its deadline has passed, or else set the timer again."""
        is_answering = self.cycle and not (self.cycle.more_body or self.cycle.response_complete)
        if is_answering and not self.flow.write_paused:  # the client is waiting for us
            self._restart_clock()
        if self.loop.time() >= self._due:
            self.transport.abort()
        else:
            self._timer = self.loop.call_at(self._due, self._check)
