"""Middleware that checks each request's token, Host header and body size."""

import hmac
import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graphrec.serving.http.messages import MAX_BODY_BYTES

_OPEN = ("/health", "/docs", "/openapi.json")  # they tell nothing of any user or item
_TOO_LARGE = f"the body is over {MAX_BODY_BYTES:,} bytes"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


class AuthMiddleware:
    """Refuses a request that is unauthorised or too large, before the app handles it.

    With a token, every path but the health check and the docs needs it. Without one, the Host
    header must name a loopback address.
    """

    def __init__(self, app: ASGIApp, token: str | None, assets: str) -> None:
        self.app, self.token, self.assets = app, token and token.encode(), f"{assets}/"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if refusal := self._refusal(scope):
            return await refusal(scope, receive, send)
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        return await self.app(scope, counted, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers, path = dict(scope["headers"]), scope["path"]
        if not self.token:
            # A web page can point its own domain at 127.0.0.1, and would then read the answers.
            if not _names_loopback(headers.get(b"host", b"localhost")):
                return JSONResponse({"detail": "a Host other than localhost needs a token"}, 403)
        elif path not in _OPEN and not path.startswith(self.assets):
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if not (scheme.lower() == b"bearer" and hmac.compare_digest(token, self.token)):
                detail = {"detail": "send the header Authorization: Bearer TOKEN"}
                return JSONResponse(detail, 401, {"WWW-Authenticate": "Bearer"})
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            return JSONResponse({"detail": _TOO_LARGE}, 413)
        return None


def _names_loopback(header: bytes) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{header.decode('latin-1')}").hostname or "")
    return False
