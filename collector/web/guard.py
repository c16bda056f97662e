"""Who may see the page. Kernel output can be a model's weights, so no other site and no stranger may read it.

Without a token the server is on loopback, and answers only to loopback names: that stops a site whose own name has
been pointed at 127.0.0.1. With a token any name will do, since such a site has neither the token nor our cookie.
"""

import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


async def add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def guard(token: str | None) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        try:
            parts = urlsplit(f"//{host}")
            name, port = parts.hostname or "", parts.port
        except ValueError:
            name, port = "", None
        if not (name if token else is_loopback(name)):
            raise web.HTTPForbidden(text="This server answers to localhost only. For other names, set a token.\n")
        if request.headers.get("Origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            raise web.HTTPForbidden(text="Pages from other sites may not read this one.\n")
        if token:
            _check_token(request, token, cookie=f"ascdump-{port or 0}")  # a host's ports share their cookies
        return await handler(request)

    return check


def _check_token(request: web.Request, token: str, cookie: str) -> None:
    def is_right(given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), token.encode())

    if request.path == "/" and is_right(request.query.get("token", "")):
        # Out of the address bar, so that sharing a view does not share the token.
        redirect = web.HTTPSeeOther(f"./?{request.rel_url.without_query_params('token').raw_query_string}".rstrip("?"))
        redirect.set_cookie(cookie, token, httponly=True, samesite="Lax")
        raise redirect
    bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if not any(map(is_right, (request.cookies.get(cookie, ""), bearer, request.query.get("token", "")))):
        raise web.HTTPUnauthorized(
            text="This page needs its token. Open the address that 'ascdump web' printed, with its ?token=.\n",
            headers={"WWW-Authenticate": "Bearer"},
        )
