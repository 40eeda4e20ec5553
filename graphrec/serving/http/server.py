"""Opening the listening socket, and running the HTTP app on it with uvicorn."""

import logging
import socket
from os import PathLike
from pathlib import Path

from graphrec.errors import GraphrecError, needs_extra

with needs_extra("serve"):
    import uvicorn

    from graphrec.serving.http.app import create_app
    from graphrec.serving.http.auth import is_loopback
    from graphrec.serving.http.protocol import TimedProtocol

logger = logging.getLogger("graphrec")


def serve(
    folder: str | PathLike[str],
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    token: str | None = None,
    device: str = "cpu",
) -> None:
    """Serve a saved model over HTTP until interrupted, reloading it whenever it is saved again.

    Args:
        folder: the model's folder.
        host: the address to listen on. Any address but loopback needs a `token`.
        port: the port to listen on; 0 takes a free one.
        token: the bearer token that callers must send.
        device: the torch device that runs the model.

    Example:
        >>> graphrec.serve("model", port=8000)  # doctest: +SKIP
    """
    # An empty token is usually a secret that failed to load, so it must not open the server.
    if token is not None and not (isinstance(token, str) and (token := token.strip())):
        raise GraphrecError(
            "the token is empty or is not text; give GRAPHREC_TOKEN or --token a value, "
            "or leave both unset"
        )
    if not (token or is_loopback(host)):
        raise GraphrecError(
            f"other machines could reach {host!r}, and a model holds its users' histories; "
            "set GRAPHREC_TOKEN or --token"
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # Made as TCP by name, or asyncio leaves Nagle's algorithm on for its connections.
    with socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((host, port))
        except (OSError, OverflowError, TypeError) as error:
            raise GraphrecError(f"cannot listen on {host} at port {port}: {error}") from None
        app = create_app(Path(folder).expanduser(), token, device)
        listener.listen(2048)
        shown = f"[{host}]" if ":" in host else host
        url = f"http://{shown}:{listener.getsockname()[1]}"
        logger.info(f"Serving {folder} at {url}, with docs at /docs")
        config = uvicorn.Config(
            app,
            http=TimedProtocol,
            access_log=False,
            log_level="warning",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=10,
        )
        uvicorn.Server(config).run([listener])
