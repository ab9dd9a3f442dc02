"""Which web pages may call the API. None may, unless the operator lists their origins."""

from collections.abc import Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

_EXPOSED = ("ETag", "Retry-After", "Idempotent-Replayed", "X-Request-Id", "WWW-Authenticate", "Content-Disposition")


def open_to(origins: Sequence[str], app: ASGIApp) -> ASGIApp:
    """It goes outside the application, so that a page can read a 500 too. Cookies are never let through."""
    if not origins:
        return app
    return CORSMiddleware(app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=_EXPOSED)
