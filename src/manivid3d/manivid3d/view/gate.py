"""Who may reach the page: only this machine, only with the link, and no other site."""

import errno
import hmac
import os
import re
import secrets
import socket
from typing import Self

from websockets.http11 import Request

from manivid3d_core.errors import InputError

TOKEN = "MANIVID3D_VIEW_TOKEN"
"""The variable that fixes the token, so that a link outlasts a run. By default each has its own."""

_LOOPBACK = "127.0.0.1"
_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?", re.ASCII)  # A tunnel changes the port.


class Gate:
    """The listening socket and its token. Port 0 is any that is free."""

    def __init__(self, port: int) -> None:
        self._token = os.environ.get(TOKEN) or secrets.token_urlsafe(24)
        if not re.fullmatch(r"[\w-]{22,128}", self._token, re.ASCII):
            raise InputError(
                f"{TOKEN} must be 22 to 128 random letters, digits, - or _; "
                "`openssl rand -hex 16` makes one"
            )
        try:
            self.socket = socket.create_server((_LOOPBACK, port))
        except OSError as error:
            why = (
                "it is in use" if error.errno == errno.EADDRINUSE else os.strerror(error.errno or 0)
            )
            raise InputError(
                f"the page cannot listen on port {port}: {why}; choose another with --port, or "
                "view_port:= for bringup"
            ) from None
        self.port: int = self.socket.getsockname()[1]
        self.link = f"http://{_LOOPBACK}:{self.port}/{self._token}/"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def admits(self, request: Request) -> bool:
        """A site that points its own name at this machine has the wrong `Host`.

        Any other site's script has the wrong `Origin`, which browsers state for every WebSocket.
        """
        hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
        if len(hosts) != 1 or not _HOST.fullmatch(hosts[0]):
            return False
        if (origins or "Upgrade" in request.headers) and origins != [f"http://{hosts[0]}"]:
            return False
        given = request.path.partition("?")[0].removeprefix("/").partition("/")[0]
        return hmac.compare_digest(given.encode(errors="replace"), self._token.encode())


def route_of(request: Request) -> str:
    """What follows the token, such as `/page.js`."""
    return "".join(request.path.partition("?")[0].removeprefix("/").partition("/")[1:])
