"""Keeps out everyone but the user who started the workbench, since it holds the signing key.

The token is the first part of every path. A cookie would not do: browsers send it to every port of a host.
"""

import secrets
from urllib.parse import parse_qs

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"
REFUSAL = "Open the workbench at the address that `oddwatch-export ui` printed. It changes at every start."
HEADERS = [
    # Vue compiles its templates in the page, which takes inline scripts and eval.
    (
        b"content-security-policy",
        b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'",
    ),
    (b"referrer-policy", b"same-origin"),
]


class Guard:
    def __init__(self, app: ASGIApp, port: int, first_page: str) -> None:
        self._app, self._port, self._first_page = app, port, first_page
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (HOST, "localhost")}
        self.token = secrets.token_hex(16)
        self._tickets: list[str] = []

    def address(self, *, once: bool = False) -> str:
        """The workbench's URL. Use `once` for a browser's command line, which other users can read."""
        if once:
            self._tickets.append(secrets.token_hex(16))
        return f"http://{HOST}:{self._port}/?token={self._tickets[-1] if once else self.token}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *HEADERS]
            await send(message)

        answer = self._app if scope["type"] == "lifespan" else self._choose(scope)
        await answer(scope, receive, send_with_headers)

    def _choose(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        host = headers.get("host")
        if host in self._hosts and headers.get("origin", f"http://{host}") == f"http://{host}":
            if _same(scope["path"].removeprefix("/").partition("/")[0], self.token):
                return self._app
            if scope["type"] == "http" and self._admits(parse_qs(scope["query_string"].decode("latin-1"))):
                return RedirectResponse(f"/{self.token}{self._first_page}", 303)
        return PlainTextResponse(REFUSAL, 403) if scope["type"] == "http" else _hang_up

    def _admits(self, query: dict[str, list[str]]) -> bool:
        given = query.get("token", [""])[0]
        if any(_same(given, ticket) for ticket in self._tickets):
            self._tickets.remove(given)
            return True
        return _same(given, self.token)


def _same(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)


async def _hang_up(scope: Scope, receive: Receive, send: Send) -> None:
    await send({"type": "websocket.close"})
