"""The server's routes. Their docstrings make up the OpenAPI page."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from beamctr.server import protocol
from beamctr.server.batching import Batcher
from beamctr.server.guard import as_json
from beamctr.server.monitoring import Monitor
from beamctr.server.options import Options
from beamctr.server.served import Served, Versions
from pipeline.ranking import Floats, Ranker
from schemas.errors import UserError
from schemas.terminal.progress import log

MODEL = "/v1/models/{name}"
ROW = {"user": "u7", "item": "349", "price": 59.9}


def _documented(path: str, example: dict[str, Any] | None) -> dict[str, Any]:
    """Routes read their own requests, which is quicker, so the page is told about those."""
    names = [name for name in ("name", "version") if f"{{{name}}}" in path]
    parameters = [
        {"name": n, "in": "path", "required": True, "schema": {"type": "string"}} for n in names
    ]
    content = {"application/json": {"schema": {"type": "object"}, "example": example}}
    return {"parameters": parameters} | ({"requestBody": {"content": content}} if example else {})


class Routes:
    def __init__(self, folder: str, options: Options, monitor: Monitor) -> None:
        self._options, self._monitor, self._batcher = options, monitor, Batcher(monitor)
        self.versions = Versions(folder, options, self._batcher, monitor)
        self.app = FastAPI(title="beamctr", version="1", lifespan=self._following, redoc_url=None)
        ranked = {"context": {"user": "u7"}, "candidates": {"item": ["349", "12"]}, "top_k": 1}
        routes: list[tuple[str, Any, dict[str, Any] | None]] = [
            (":predict", self.predict, {"instances": [ROW]}),
            (":rank", self.rank, ranked),
            (":observe", self.observe, {"instances": [ROW | {"clicked": 1}]}),
            ("/metadata", self.metadata, None),
            ("", self.status, None),
        ]
        for ending, route, example in routes:
            for path in f"{MODEL}{ending}", f"{MODEL}/versions/{{version}}{ending}":
                methods, extra = ["POST" if example else "GET"], _documented(path, example)
                self.app.add_api_route(path, route, methods=methods, openapi_extra=extra)
        self.app.add_api_route("/health", self.health)
        self.app.add_api_route("/metrics", self.metrics)
        for kind in UserError, HTTPException, Exception:
            self.app.add_exception_handler(kind, _as_error)

    async def predict(self, request: Request) -> Response:
        """Scores `instances`, a list of rows, or `inputs`, a list for each column."""
        served, given = self._served(request), _body(request, "instances", "inputs")
        signature = given.get("signature_name") or protocol.DEFAULT
        if signature == protocol.DEFAULT:
            rows = served.reader.predict(given)
            if served.reader.export_only.isdisjoint(rows.cells):
                outputs = await self._scores(served, rows)
            else:
                outputs = await self._batcher.call(lambda: served.of_inputs(rows.cells))
        elif signature == protocol.EXAMPLES:
            examples = served.reader.examples(given)
            outputs = await self._batcher.call(lambda: served.of_examples(examples))
        else:
            raise UserError(f'Serving signature name: "{signature}" not found in signature def')
        return _answer(served, protocol.predictions(given, outputs))

    async def rank(self, request: Request) -> Response:
        """Orders `candidates` for one `context`. It also takes `top_k`, and `weights` by label."""
        served, given = self._served(request), _body(request, "context", "candidates")
        if not isinstance(weights := given.get("weights"), dict | None):
            raise UserError("`weights` must be an object, with a number for each label")
        ranker = Ranker(served.outputs, given.get("top_k"), weights)
        order, scores = ranker(await self._scores(served, served.reader.rank(given)))
        return _answer(served, {"order": order.tolist(), "probabilities": scores.tolist()})

    async def observe(self, request: Request) -> Response:
        """Adds labelled `instances` to the counts and histories. It needs `--observe`."""
        served, headers = self._served(request), request.headers
        if not self._options.observe:
            raise HTTPException(403, "observe is off; start the server with --observe")
        # A browser sends these with every POST of a page, which cannot take them off.
        if "origin" in headers or "sec-fetch-site" in headers:
            raise HTTPException(403, "observe takes no request from a web page")
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "observe needs Content-Type: application/json")
        given = _body(request, "instances", "inputs")
        key = "inputs" if "inputs" in given else "instances"
        cells, count = served.reader.rows(given.get(key), key)
        if count:
            await self._batcher.call(lambda: self.versions.live.model.observe(cells))
        return _answer(served, {"observed": count})

    async def metadata(self, request: Request) -> Response:
        """The model's signatures."""
        served = self._served(request)
        spec = {"name": self._options.name, "signature_name": "", "version": str(served.number)}
        signatures = {"signature_def": {"signature_def": served.signatures}}
        return _answer(served, {"model_spec": spec, "metadata": signatures})

    async def status(self, request: Request) -> Response:
        """The live version."""
        served, fine = self._served(request), {"error_code": "OK", "error_message": ""}
        status = {"version": str(served.number), "state": "AVAILABLE", "status": fine}
        return _answer(served, {"model_version_status": [status]})

    async def health(self) -> Response:
        """Whether requests are answered, and whether a newer version has failed to load."""
        versions = self.versions
        return as_json(
            {"status": "ok", "version": versions.live.number, "stale": bool(versions.error)}
        )

    async def metrics(self) -> Response:
        """For Prometheus."""
        text = prometheus.generate_latest(self._monitor.registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

    @contextlib.asynccontextmanager
    async def _following(self, _: FastAPI) -> AsyncIterator[None]:
        following = asyncio.create_task(self.versions.follow())
        yield
        following.cancel()

    def _served(self, request: Request) -> Served:
        served, name = self.versions.live, request.path_params["name"]
        version = request.path_params.get("version")
        if name != self._options.name or version not in (None, str(served.number)):
            asked = f"Specific({name}, {version})" if version else f"Latest({name})"
            raise HTTPException(404, f"Servable not found for request: {asked}")
        return served

    def _scores(self, served: Served, rows: protocol.Rows) -> asyncio.Future[dict[str, Floats]]:
        empty = (
            {name: list[Any]() for name in served.model.schema.input_columns}
            if not rows.size
            else {}
        )
        return self._batcher.score(served.model, rows._replace(cells=empty or rows.cells))


def _body(request: Request, *keys: str) -> dict[str, Any]:
    return protocol.parse(request.scope["body"], *keys)


def _answer(served: Served, content: dict[str, Any]) -> Response:
    return as_json(content, headers={"Model-Version": str(served.number)})


async def _as_error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return as_json({"error": error.detail}, error.status_code, dict(error.headers or {}))
    if isinstance(error, UserError):
        status = 413 if isinstance(error, protocol.TooLargeError) else 400
        return as_json({"error": str(error)[:2000]}, status)
    log.error("A request failed unexpectedly", exc_info=error)
    return as_json({"error": "the server failed unexpectedly; its log has the cause"}, 500)
