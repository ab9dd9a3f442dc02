"""Finds a URL's origin: the scheme, host and port that a secret or a header is bound to."""

import re
from functools import lru_cache

from yarl import URL


@lru_cache(maxsize=1024)
def origin_of(url: str) -> str:
    """Return the origin in lower case and punycode, with no default port. Raises ValueError unless it is http(s)."""
    try:
        parsed = URL(url)
        if parsed.scheme in ("http", "https") and re.fullmatch(r"[\w.:%-]+", parsed.raw_host or "", re.ASCII):
            return str(parsed.origin())
    except (ValueError, IndexError):
        pass  # The library's own message may quote a password.
    raise ValueError("the address must begin with http:// or https:// and a valid host")
