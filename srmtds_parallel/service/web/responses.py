"""HTTP responses: JSON, refusals, and the page."""

import base64
import functools
import hashlib
import re
from collections.abc import Mapping
from http import HTTPStatus
from importlib import resources
from typing import Any

import pydantic_core
from fastapi import Response

from ...display.page import style_sheet
from ..refusal import Refusal

_PAGE_FILES = ("page.html", "charts.js", "page.js")
_HEADERS_OF_REFUSALS = {
    HTTPStatus.UNAUTHORIZED: {"www-authenticate": "Bearer"},
    HTTPStatus.METHOD_NOT_ALLOWED: {"allow": "POST"},
    HTTPStatus.REQUEST_TIMEOUT: {"connection": "close"},
    HTTPStatus.TOO_MANY_REQUESTS: {"retry-after": "1"},
}


def json_response(
    content: Any, status: int = HTTPStatus.OK, headers: Mapping[str, str] | None = None
) -> Response:
    data = pydantic_core.to_json(content, inf_nan_mode="null")
    return Response(data, status, headers, "application/json")


def file_response(data: memoryview, headers: Mapping[str, str] = {}) -> Response:
    own = {"content-disposition": 'attachment; filename="model.srmtds"', **headers}
    return Response(data, headers=own, media_type="application/octet-stream")


def tag_of(lineage: str, version: int) -> str:
    """The ETag of a version."""
    return f'"{lineage}-{version}"'


def parts_of_tag(tag: str) -> tuple[str, int] | None:
    """A proxy that compresses a reply marks its tag as weak."""
    found = re.fullmatch(r'(?:W/)?"([0-9a-f]+)-([0-9]{1,18})"', tag)
    return (found[1], int(found[2])) if found else None


def refused(refusal: Refusal) -> Response:
    headers = _HEADERS_OF_REFUSALS.get(refusal.status)
    return json_response({"error": str(refusal)}, refusal.status, headers)


@functools.cache
def _page() -> tuple[str, str]:
    """The page's text, and a policy that lets only its script run and reach only this service."""
    folder = resources.files(__package__)
    html, *parts = (folder.joinpath(name).read_text("utf-8") for name in _PAGE_FILES)
    script = "".join(parts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data:; connect-src 'self'; frame-ancestors 'none'; form-action 'none'"
    )
    html = html.replace("<style>", f"<style>{style_sheet()}")
    return html.replace("<script></script>", f"<script>{script}</script>"), policy


def page_response(status: HTTPStatus = HTTPStatus.OK) -> Response:
    """The status page, which holds no data, and asks for the token if `/status` does."""
    html, policy = _page()
    headers = {"content-security-policy": policy, "referrer-policy": "no-referrer"}
    return Response(html, status, headers | _HEADERS_OF_REFUSALS.get(status, {}), "text/html")
