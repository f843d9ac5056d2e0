"""Who may reach the service: this machine's own programs, or whoever has the token.

A page from another site runs in the user's browser, and so on this machine. The browser marks its
requests with `Origin` or `Sec-Fetch-Site`. If the site has pointed its own name at 127.0.0.1,
that name is in `Host`.
"""

import functools
import hmac
import ipaddress
from http import HTTPStatus

from ...errors import InputError
from ...support import quoted
from ..refusal import Refusal

TOKEN_VARIABLE = "SRMTDS_TOKEN"

Headers = dict[bytes, bytes]  # With names in lower case.


@functools.lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_address(host: str, token: str) -> None:
    if not token and not is_loopback(host):
        raise InputError(
            f"--host {host} would let other machines read and change the model. Set "
            f"{TOKEN_VARIABLE} to a long random secret, which clients then send as a bearer token"
        )
    if token and not (token.isascii() and token.isprintable() and " " not in token):
        raise InputError(f"{TOKEN_VARIABLE} must be printable ASCII without spaces")


def _name_in(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def check_site(headers: Headers, is_page: bool, has_token: bool) -> None:
    """A link to the page may be followed from anywhere."""
    host = headers.get(b"host", b"localhost").decode("latin-1")
    if not has_token and not is_loopback(_name_in(host)):
        message = (
            f"without {TOKEN_VARIABLE}, Host must be localhost or 127.0.0.1, not {quoted(host)}"
        )
        raise Refusal(message, HTTPStatus.FORBIDDEN)
    origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site", b"none")
    is_foreign = origin is not None and origin.decode("latin-1").partition("://")[2] != host
    is_visit = is_page and headers.get(b"sec-fetch-dest") == b"document"
    if is_foreign or not (is_visit or site in (b"none", b"same-origin")):
        raise Refusal("requests from other sites' pages are refused", HTTPStatus.FORBIDDEN)


def check_token(headers: Headers, token: str) -> None:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), token.encode()):
        message = f"send the service's {TOKEN_VARIABLE} in the header 'Authorization: Bearer ...'"
        raise Refusal(message, HTTPStatus.UNAUTHORIZED)


def check_json(headers: Headers) -> None:
    """A browser lets a form post any text to any site, but not under this type."""
    kind = headers.get(b"content-type", b"").partition(b";")[0]
    if kind.strip().lower() != b"application/json":
        message = "send the header 'Content-Type: application/json'"
        raise Refusal(message, HTTPStatus.UNSUPPORTED_MEDIA_TYPE)
    if headers.get(b"content-encoding", b"identity").lower() != b"identity":
        raise Refusal("send the body uncompressed", HTTPStatus.UNSUPPORTED_MEDIA_TYPE)
