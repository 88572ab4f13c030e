"""Lets in only the reviewer: no other site, no other name for this machine, and off loopback only with the token."""

from __future__ import annotations

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE = "archive_restore_token"
MOST_BODY_BYTES = 16_384  # far more than a verdict takes
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """Middleware that checks each request, and adds `HEADERS` to each response."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app = app
        self.token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        request = Request(scope)
        instead = _check_site(request) or _check_body(request) or self._check_reviewer(request)
        responder = instead or self.app
        await responder(scope, receive, send_with_headers)

    def _check_reviewer(self, request: Request) -> Response | None:
        if not self.token:
            return _check_host_name(request)
        if self._is_token(request.query_params.get("token", "")):
            return self._move_token_to_cookie(request)
        bearer = request.headers.get("authorization", "")[len("Bearer ") :]
        if self._is_token(request.cookies.get(COOKIE, "")) or self._is_token(bearer):
            return None
        return PlainTextResponse("Open this page once with ?token= and the token after its address.", 401)

    def _move_token_to_cookie(self, request: Request) -> Response:
        """That keeps it out of the address bar."""
        response = RedirectResponse("./", 303)
        response.set_cookie(COOKIE, self.token, httponly=True, samesite="lax", secure=request.url.scheme == "https")
        return response

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(), self.token.encode())


def _check_site(request: Request) -> Response | None:
    """Like the other checks, it gives what to answer in place of the page, if anything."""
    headers = request.headers
    from_another_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    has_other_origin = "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host", "")
    if has_other_origin or (from_another_site and not _opens_the_page(request)):
        return PlainTextResponse("Requests from other sites are refused.", 403)
    return None


def _opens_the_page(request: Request) -> bool:
    """As following a link to it does."""
    return request.method == "GET" and request.url.path == "/" and request.headers.get("sec-fetch-dest") == "document"


def _check_body(request: Request) -> Response | None:
    if request.method == "GET":
        return None
    length = request.headers.get("content-length", "")
    if not request.headers.get("content-type", "").startswith("application/json") or not length.isdecimal():
        return PlainTextResponse("Send JSON, with its length.", 415)
    if int(length) > MOST_BODY_BYTES:
        return PlainTextResponse("That is more than any verdict needs.", 413)
    return None


def _check_host_name(request: Request) -> Response | None:
    """Without a token, another site could get in by pointing its own name at this machine."""
    address = urlsplit("//" + request.headers.get("host", ""))
    if is_loopback(address.hostname or ""):
        return None
    return PlainTextResponse("Open this page as localhost, or give it a token.", 403)
