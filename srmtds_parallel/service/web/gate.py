"""What every request passes: the guards, the limit on bodies, and the count of traffic."""

import asyncio
import logging
import time
from http import HTTPStatus

from fastapi import FastAPI, Response
from starlette.types import Message, Receive, Scope, Send

from ...errors import InputError
from ...support.values import format_size
from ..refusal import Refusal, not_now, too_large
from ..settings import MAX_BODY_BYTES, MAX_BODY_SECONDS, MAX_BYTES_IN_FLIGHT
from . import guards
from .responses import page_response, refused
from .routes import POSTS, SMALL_BYTES, Routes

_PRIVATE = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
]
_TOO_LARGE = f"the body is over the limit of {format_size(MAX_BODY_BYTES)}. Send fewer rows at once"


async def _before(deadline: float, receive: Receive) -> Message:
    try:
        async with asyncio.timeout(deadline - time.monotonic()):
            return await receive()
    except TimeoutError:
        message = f"the body did not arrive within {MAX_BODY_SECONDS:g} seconds"
        raise Refusal(message, HTTPStatus.REQUEST_TIMEOUT) from None
    except asyncio.CancelledError:  # uvicorn has waited long enough to shut down.
        raise not_now("the service is stopping") from None


def _failed() -> Response:
    logging.getLogger("srmtds").exception("a request failed")
    return refused(Refusal("an unexpected failure", HTTPStatus.INTERNAL_SERVER_ERROR))


class Gate:
    """An ASGI application. A POST is spared FastAPI's work, and any other request goes to `app`."""

    def __init__(self, app: FastAPI, routes: Routes, token: str) -> None:
        self._app, self._routes, self._token = app, routes, token
        self._traffic, self._n_bytes_in_flight = routes.traffic, 0
        self._paths = {*app.openapi()["paths"], app.openapi_url}

    def post_at_once(self, path: str, headers: guards.Headers, data: bytes) -> Response | None:
        """The response to a small POST that has come whole. None if it must take the usual way."""
        started = time.perf_counter()
        try:
            self._check(path, headers)
            guards.check_json(headers)
            response = self._routes.post_at_once(path, data)
        except (InputError, Refusal):  # Nothing has changed.
            return None
        except Exception:
            response = _failed()
        if response:
            response.raw_headers += _PRIVATE
            self._traffic.count(path, response.status_code, time.perf_counter() - started)
        return response

    def _check(self, path: str, headers: guards.Headers) -> None:
        guards.check_site(headers, path == "/", bool(self._token))
        if self._token and path != "/health":
            guards.check_token(headers, self._token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, path, status = time.perf_counter(), scope["path"], 0

        async def send_privately(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_PRIVATE]
            await send(message)

        try:
            respond = await self._responder(scope, receive)
            await respond(scope, receive, send_privately)
        except Exception:
            failure = _failed()
            if not status:
                await failure(scope, receive, send_privately)
        finally:
            route = path if path in self._paths else "other"
            self._traffic.count(route, status, time.perf_counter() - started)

    async def _responder(self, scope: Scope, receive: Receive) -> Response | FastAPI:
        path, headers = scope["path"], dict(scope["headers"])
        try:
            self._check(path, headers)
            if path not in POSTS:
                return self._app
            if scope["method"] != "POST":
                raise Refusal(f"{path} takes POST", HTTPStatus.METHOD_NOT_ALLOWED)
            guards.check_json(headers)
            if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
                raise too_large(_TOO_LARGE)
            return await self._post(path, receive)
        except InputError as error:
            return refused(Refusal(str(error)))
        except Refusal as refusal:
            wants_page = path == "/" and b"text/html" in headers.get(b"accept", b"")
            is_login = wants_page and refusal.status == HTTPStatus.UNAUTHORIZED
            return page_response(refusal.status) if is_login else refused(refusal)

    async def _post(self, path: str, receive: Receive) -> Response:
        parts, n_bytes, has_more = list[bytes](), 0, True
        deadline = time.monotonic() + MAX_BODY_SECONDS
        try:
            while has_more:
                message = await _before(deadline, receive)
                if message["type"] == "http.disconnect":
                    raise Refusal("the request was cut short")
                parts.append(message.get("body", b""))
                n_bytes, has_more = n_bytes + len(parts[-1]), message.get("more_body", False)
                self._n_bytes_in_flight += len(parts[-1])
                if n_bytes > MAX_BODY_BYTES:
                    raise too_large(_TOO_LARGE)
                if has_more and self._n_bytes_in_flight > MAX_BYTES_IN_FLIGHT:
                    raise not_now("too many large requests are under way. Try again in a moment")
            data = b"".join(parts)
            response = self._routes.post_at_once(path, data) if n_bytes <= SMALL_BYTES else None
            return response or await self._routes.post(path, data)
        finally:
            self._n_bytes_in_flight -= n_bytes
