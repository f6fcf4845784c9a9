"""Refuses a request before it costs anything: by its sender, its size or the load."""

import asyncio
import hmac
import re
import time
from typing import Any

import pydantic_core
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from beamctr.server.monitoring import Monitor
from beamctr.server.options import TOKEN_VARIABLE, Options

OPEN_PATHS = {"/health", "/docs", "/openapi.json"}  # They say nothing about the model's data.
LOOPBACK_NAMES = r"localhost|127(\.\d+){3}|\[::1\]"
LARGEST_BODIES = 8  # The waiting requests may together be as large as so many.
BODY_SECONDS = 30


class RefusedError(Exception):
    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.response = as_json({"error": message}, status, headers)


def as_json(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(pydantic_core.to_json(content), status, headers, "application/json")


class Guard:
    """ASGI middleware. It puts the whole `body` in the request's scope."""

    def __init__(self, app: ASGIApp, options: Options, token: str, monitor: Monitor) -> None:
        self._app, self._options, self._token, self._monitor = app, options, token.encode(), monitor
        self._requests = self._bytes = 0
        hosts = rf"(?i)({LOOPBACK_NAMES}|{re.escape(options.host)})(:\d+)?"
        self._own_host = re.compile(hosts.encode())
        monitor.waiting.set_function(lambda: self._requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, posted = time.perf_counter(), 0, scope["method"] == "POST"
        body = scope["body"] = bytearray()

        async def noting(message: Any) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        self._requests += posted
        try:
            headers = dict(scope["headers"])
            if posted or scope["path"] not in OPEN_PATHS:
                self._check_sender(headers)
            if posted:
                if self._requests > self._options.max_queue:
                    raise _full()
                self._check_room(0, int(headers.get(b"content-length", 0)))
                await self._read(receive, body)
            await self._app(scope, receive, noting)
        except RefusedError as refusal:
            await refusal.response(scope, receive, noting)
        finally:
            self._requests -= posted
            self._bytes -= len(body)
            route = getattr(scope.get("route"), "name", "none")
            self._monitor.seconds.labels(route, status or 500).observe(
                time.perf_counter() - started
            )

    def _check_sender(self, headers: dict[bytes, bytes]) -> None:
        """Without a token, a web page could point its own name at this machine, and read."""
        if self._token:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token.strip(), self._token):
                raise RefusedError(401, "send the bearer token", {"WWW-Authenticate": "Bearer"})
        elif not self._own_host.fullmatch(headers.get(b"host", b"localhost")):
            raise RefusedError(403, f"without a token in {TOKEN_VARIABLE}, Host must be localhost")

    def _check_room(self, read: int, more: int) -> None:
        largest = self._options.max_body_bytes
        if read + more > largest:
            raise RefusedError(413, f"the body is larger than --max_body_bytes, {largest:,}")
        if self._bytes + more > LARGEST_BODIES * largest:
            raise _full()

    async def _read(self, receive: Receive, body: bytearray) -> None:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while True:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise RefusedError(400, "the body is cut short")
                    self._check_room(len(body), len(message["body"]))
                    body += message["body"]
                    self._bytes += len(message["body"])
                    if not message.get("more_body"):
                        return
        except TimeoutError:
            raise RefusedError(408, f"the body took more than {BODY_SECONDS} s") from None


def _full() -> RefusedError:
    return RefusedError(503, "the server's queue is full", {"Retry-After": "1"})
