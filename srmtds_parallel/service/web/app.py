"""The application: the routes that only read, and the schema of all routes."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import generate_latest
from starlette.exceptions import HTTPException

from ..._version import __version__
from ...support import quoted
from ..refusal import Refusal
from . import openapi
from .gate import Gate
from .responses import json_response, page_response, refused
from .routes import Routes
from .timeline import SPANS

_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


def new_app(routes: Routes, token: str) -> Gate:
    app = FastAPI(
        title="srmtds", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False
    )

    @app.exception_handler(Refusal)
    async def on_refusal(_: Request, refusal: Refusal) -> Response:
        return refused(refusal)

    @app.exception_handler(HTTPException)
    async def on_no_route(request: Request, error: HTTPException) -> Response:
        message = f"there is no {request.method} {quoted(request.scope['path'])}; see /openapi.json"
        return json_response({"error": message}, error.status_code, error.headers)

    @app.head("/health", include_in_schema=False)
    @app.get("/health", openapi_extra=openapi.HEALTH)
    async def health() -> Response:
        """Whether it answers and learns. It needs no token."""
        if failure := routes.failure():
            content: dict[str, Any] = {"ready": False, "error": failure}
            return json_response(content, HTTPStatus.SERVICE_UNAVAILABLE)
        return json_response({"ready": True})

    @app.get("/status", openapi_extra=openapi.STATUS)
    def report(request: Request) -> Response:
        """Counts, rates, latency, quality and alarms."""
        if (span := request.query_params.get("history")) not in (None, *SPANS):
            raise Refusal(f"history must be {' or '.join(SPANS)}")
        return json_response(routes.status(span))

    @app.get("/versions", openapi_extra=openapi.VERSIONS)
    async def versions() -> Response:
        """The versions that can be gone back to, oldest first."""
        return await routes.versions()

    @app.get("/model", response_class=Response)
    async def model() -> Response:
        """The model file, with all rows that were accepted before this request."""
        return await routes.model()

    @app.get("/frozen", response_class=Response)
    async def frozen(request: Request) -> Response:
        """For replicas: the model that answers, without its training rows."""
        return await routes.frozen(request.headers.get("if-none-match"))

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """The status in Prometheus's text format."""
        return Response(generate_latest(routes.registry), media_type=_PROMETHEUS_TEXT)

    @app.get("/", response_class=Response)
    async def page() -> Response:
        """A page for people."""
        return page_response()

    schema = app.openapi()  # FastAPI keeps this very object.
    schema["paths"] = openapi.POSTS | schema["paths"]
    schema.update(openapi.BEARER if token else {})
    return Gate(app, routes, token)
