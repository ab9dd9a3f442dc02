"""The console's cookies, and the proof that a request came from one of its own pages."""

import hmac

from fastapi import Request, Response

from greenroom.core.errors import Forbidden

SESSION = "greenroom_session"
VISITOR = "greenroom_visitor"
"""A random value that the sign-in form's CSRF token is bound to."""


def csrf_token(cookie: str) -> str:
    return hmac.digest(cookie.encode(errors="replace"), b"greenroom:csrf", "sha256").hex()


def require_own_page(request: Request, cookie: str | None, token: str) -> None:
    """SameSite is not enough, as another port or subdomain is the same site."""
    own_origin = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    if not (cookie and own_origin and hmac.compare_digest(csrf_token(cookie).encode(), token.encode(errors="replace"))):
        raise Forbidden("csrf", "This page is out of date, or is not the console's own. Reload it and try again.")


def session_for_api(request: Request) -> str | None:
    """To the API, the cookie counts only beside its CSRF token, whatever the method."""
    token = request.headers.get("x-csrf-token")
    if token is None or not (session := request.cookies.get(SESSION)):
        return None
    require_own_page(request, session, token)
    return session


def set_cookie(request: Request, response: Response, name: str, value: str, seconds: int | None = None) -> None:
    """Any sign of TLS is believed, since a false one only makes the cookie stricter."""
    signs = request.url.scheme, request.headers.get("x-forwarded-proto", ""), request.headers.get("origin", "")
    secure = any(sign.startswith("https") for sign in signs)
    response.set_cookie(name, value, seconds, secure=secure, httponly=True, samesite="lax")
