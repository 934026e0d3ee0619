"""ASGI middleware that sets the cookies which identify a browser's saved analyses."""

from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from grabmdm.app.server import access

TOKEN_PARAMETER = "token"
_COOKIE_MAX_AGE_SECONDS = 365 * 86_400


class CookieMiddleware:
    """Set or renew the cookies on each page load, and remove a login token from the URL.

    Parameters
    ----------
    app : ASGIApp
        The wrapped application.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope) if scope["type"] == "http" else None
        has_token = request is not None and TOKEN_PARAMETER in request.query_params
        if request is None or not (has_token or "text/html" in request.headers.get("accept", "")):
            return await self.app(scope, receive, send)

        async def send_with_cookies(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["cache-control"] = "no-store"  # a shared cache must not repeat a secret
                for cookie in _build_cookies(request):
                    headers.append("set-cookie", cookie)
            await send(message)

        handler = self.app
        if has_token:
            # A relative URL stays on this host, and behind any proxy's path prefix.
            url = request.url.remove_query_params(TOKEN_PARAMETER)
            page = url.path.rpartition("/")[2]
            handler = RedirectResponse(f"./{page}?{url.query}".removesuffix("?"), 303)
        await handler(scope, receive, send_with_cookies)


def _build_cookies(request: Request) -> list[str]:
    """Return the values of the Set-Cookie headers for a page load."""
    secrets = {
        access.VISITOR_COOKIE: access.get_visitor_secret(request.cookies)
        or access.generate_secret()
    }
    owner = access.get_owner_credentials()
    if owner and (
        owner.accepts_cookies(request.cookies)
        or owner.accepts_token(request.query_params.get(TOKEN_PARAMETER, ""))
    ):
        secrets[owner.cookie_name] = owner.secret
    is_https = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    response = Response()
    for name, secret in secrets.items():
        response.set_cookie(name, secret, _COOKIE_MAX_AGE_SECONDS, secure=is_https, httponly=True)
    return response.headers.getlist("set-cookie")


MIDDLEWARE = [Middleware(CookieMiddleware)]
