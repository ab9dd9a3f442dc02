"""This reads and sets the console's cookies, and checks that a request came from one of its own pages."""

import hmac

from fastapi import Request, Response
from starlette.requests import cookie_parser

from greenroom.core.errors import Forbidden

SESSION = "greenroom_session"
VISITOR = "greenroom_visitor"
"""A random value that the sign-in form's CSRF token is bound to."""
_HOST_ONLY = "__Host-"
"""A browser takes a cookie so named only over HTTPS and from this very host, so no sibling subdomain can plant one."""


def _names(request: Request, name: str) -> list[str]:
    """Return the names that a cookie goes by. With any sign of TLS, that is only the prefixed name.

    With no sign both are used, since a proxy may hide TLS until a form's `Origin` shows it.
    """
    signs = request.url.scheme, request.headers.get("x-forwarded-proto", ""), request.headers.get("origin", "")
    return [_HOST_ONLY + name] if any(sign.startswith("https") for sign in signs) else [_HOST_ONLY + name, name]


def get_cookie(request: Request, name: str) -> str | None:
    # The parser strips a no-break space, which would turn a name that anyone can plant into a prefixed one.
    sent = cookie_parser(";".join(request.headers.getlist("cookie")).encode("ascii", "replace").decode())
    return next((sent[each] for each in _names(request, name) if each in sent), None)


def set_cookie(request: Request, response: Response, name: str, value: str, seconds: int | None = None) -> None:
    for each in _names(request, name):
        response.set_cookie(each, value, seconds, secure=each.startswith(_HOST_ONLY), httponly=True, samesite="lax")


def csrf_token(cookie: str) -> str:
    return hmac.digest(cookie.encode(errors="replace"), b"greenroom:csrf", "sha256").hex()


def require_own_page(request: Request, cookie: str | None, token: str) -> None:
    """Check the CSRF token. SameSite is not enough, since another port or subdomain is the same site."""
    own_origin = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    if not (cookie and own_origin and hmac.compare_digest(csrf_token(cookie).encode(), token.encode(errors="replace"))):
        raise Forbidden("csrf", "This page is out of date, or is not the console's own. Reload it and try again.")


def session_for_api(request: Request) -> str | None:
    """Return the session cookie, which the API accepts only with its CSRF token, whatever the method."""
    token = request.headers.get("x-csrf-token")
    if token is None or not (session := get_cookie(request, SESSION)):
        return None
    require_own_page(request, session, token)
    return session
