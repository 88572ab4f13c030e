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
MOST_BODY_BYTES = 16_384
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
    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await (self._instead(Request(scope)) or self.app)(scope, receive, with_headers)

    def _instead(self, request: Request) -> Response | None:
        """What to answer in place of the page, if anything."""
        headers, host = request.headers, request.headers.get("host", "")
        opening = request.method == "GET" and request.url.path == "/" and headers.get("sec-fetch-dest") == "document"
        foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not opening
        if foreign or ("origin" in headers and headers["origin"].partition("://")[2] != host):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if request.method != "GET":
            length = headers.get("content-length", "")
            if not headers.get("content-type", "").startswith("application/json") or not length.isdecimal():
                return PlainTextResponse("Send JSON, with its length.", 415)
            if int(length) > MOST_BODY_BYTES:
                return PlainTextResponse("That is more than any verdict needs.", 413)
        if not self.token:  # another site could otherwise point its own name at this machine
            local = is_loopback(urlsplit(f"//{host}").hostname or "")
            return None if local else PlainTextResponse("Open this page as localhost, or give it a token.", 403)
        if self._is_token(request.query_params.get("token", "")):  # keep it out of the address bar
            response = RedirectResponse("./", 303)
            response.set_cookie(COOKIE, self.token, httponly=True, samesite="lax", secure=request.url.scheme == "https")
            return response
        if self._is_token(request.cookies.get(COOKIE, "")) or self._is_token(headers.get("authorization", "")[7:]):
            return None
        return PlainTextResponse("Open this page once with ?token= and the token after its address.", 401)

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(), self.token.encode())
