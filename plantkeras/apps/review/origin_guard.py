"""Restricts an application on loopback to its own page, since any site that the user visits can send it requests."""

import re
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.responses import JSONResponse

_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
"""Any port is accepted, because an SSH tunnel may change it."""
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def require_same_origin(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    """An HTTP middleware that returns 403 for a request to another host name or from another origin."""
    headers, host = request.headers, request.headers.get("host", "")
    if not _LOOPBACK_HOST.fullmatch(host):  # With DNS rebinding, another site's name resolves to loopback.
        return JSONResponse({"detail": "The Host header must be 127.0.0.1 or localhost."}, HTTPStatus.FORBIDDEN)
    # Browsers send no Origin for an embedded image or script, but they do send Sec-Fetch-Site.
    is_same_origin = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    is_link_to_page = request.url.path == "/" and headers.get("sec-fetch-dest") == "document"
    if headers.get("origin", f"http://{host}") != f"http://{host}" or not (is_same_origin or is_link_to_page):
        return JSONResponse({"detail": "Requests from other origins are refused."}, HTTPStatus.FORBIDDEN)
    response = await call_next(request)
    response.headers.update(_SECURITY_HEADERS)
    response.headers.setdefault("Cache-Control", "no-cache")
    return response
