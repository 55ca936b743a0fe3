"""viser's server behind the gate, with the page's own files and its WebSocket on the same port.

viser checks no token, `Origin` or `Host`, and opens a public tunnel for any client that asks. It
has no hook for any of this, so its one call of `websockets` is replaced as it starts.
"""

import io
import logging
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout
from http import HTTPStatus
from importlib.resources import files
from typing import Any
from unittest.mock import patch

import viser
from viser import _messages
from websockets.asyncio import server as sockets
from websockets.datastructures import Headers
from websockets.http11 import Request, Response

from manivid3d.view.gate import Gate, route_of
from manivid3d_core.errors import MissingDependencyError

Handler = Callable[[sockets.ServerConnection], Awaitable[None]]

_CONTROL, _SCENE = "/control", "/scene"
_LONGEST = 16 << 10  # bytes of a message from a browser
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "txt": "text/plain"}
_OWN_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
    "connect-src 'self'; frame-src 'self'; frame-ancestors 'none'; base-uri 'none'; "
    "form-action 'none'"
)
# viser's client unpacks itself from inline data. Like the page, it can reach no other host.
_SCENE_POLICY = (
    "default-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'self'; "
    "base-uri 'none'; form-action 'none'"
)
# viser's panel would show the token on screen. It floats or, on a phone, follows the canvas.
_NO_PANEL = (
    b"<style>[data-floating-window], #root div:has(canvas) ~ div:not(:has(canvas))"
    b" {display: none !important}</style>"
)
_REFUSAL = b"Open the whole link that manivid3d printed. Each start prints a new one.\n"

# What a stranger sends is not worth a traceback, and a request's path holds the token.
_LOG = logging.Logger(__name__, logging.CRITICAL)


def start_viser(gate: Gate, control: Handler) -> viser.ViserServer:
    """`control` serves each page's own WebSocket."""
    serve, served, documents = sockets.serve, [], _documents()

    def answer(_: sockets.ServerConnection, request: Request) -> Response | None:
        if not gate.admits(request):
            return _response(HTTPStatus.FORBIDDEN, "txt", _REFUSAL)
        if (route := route_of(request)) in (_CONTROL, _SCENE):
            return None
        if not route:  # The page's links are relative, so its own must end in a slash.
            response = _response(HTTPStatus.FOUND, "txt", b"")
            response.headers["Location"] = request.path.partition("?")[0] + "/"
            return response
        if route not in documents:
            return _response(HTTPStatus.NOT_FOUND, "txt", b"There is no such file.\n")
        return _response(HTTPStatus.OK, *documents[route])

    def gated(scene: Handler, *_: object, **options: Any) -> Any:
        async def handle(connection: sockets.ServerConnection) -> None:
            assert connection.request is not None
            await (control if route_of(connection.request) == _CONTROL else scene)(connection)

        served.append(True)
        options |= {"process_request": answer, "max_size": _LONGEST, "logger": _LOG}
        return serve(handle, sock=gate.socket, server_header=None, close_timeout=1, **options)

    with patch.object(sockets, "serve", gated), redirect_stdout(io.StringIO()):
        server = viser.ViserServer("127.0.0.1", gate.port, verbose=False)
    if not served:
        stop_viser(server)
        raise MissingDependencyError(
            f"viser {viser.__version__} cannot be kept private; install the extra manivid3d[view]"
        )
    for message in (_messages.ShareUrlRequest, _messages.ShareUrlDisconnect):
        server._websock_server.unregister_handler(message)
    return server


def stop_viser(server: viser.ViserServer) -> None:
    with redirect_stdout(io.StringIO()):
        server.stop()


def _documents() -> dict[str, tuple[str, bytes, str]]:
    """By route: the type, the content and the policy. Nothing else is ever read for a browser."""
    own, client = files("manivid3d.view") / "page", files("viser") / "client/build/index.html"
    script = b"<script>{%s}</script>" % (own / "scene.js").read_bytes()
    scene = client.read_bytes().replace(b"<head>", b"<head>" + script, 1)
    scene = scene.replace(b"</head>", _NO_PANEL + b"</head>", 1)
    return {
        "/": ("html", (own / "page.html").read_bytes(), _OWN_POLICY),
        "/page.js": ("js", (own / "page.js").read_bytes(), _OWN_POLICY),
        "/page.css": ("css", (own / "page.css").read_bytes(), _OWN_POLICY),
        f"{_SCENE}/": ("html", scene, _SCENE_POLICY),
    }


def _response(status: HTTPStatus, kind: str, body: bytes, policy: str = _OWN_POLICY) -> Response:
    headers = {
        "Content-Type": f"{_TYPES[kind]}; charset=utf-8",
        "Content-Length": str(len(body)),
        "Content-Security-Policy": policy,
        "Cache-Control": "no-store",
        "Connection": "close",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }
    if policy == _SCENE_POLICY:  # Chromium then draws it in another process than the stop button's.
        headers["Document-Isolation-Policy"] = "isolate-and-credentialless"
    return Response(status, status.phrase, Headers(headers), body)
