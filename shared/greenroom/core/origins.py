"""Origins: the scheme, host and port that a secret or a header is bound to."""

from functools import lru_cache

from yarl import URL


@lru_cache(maxsize=1024)
def origin_of(url: str) -> str:
    """The origin in one spelling: lower case, punycode, and no default port. A ValueError unless `url` is http(s)."""
    parsed = URL(url)
    if parsed.scheme not in ("http", "https") or not parsed.raw_host:
        raise ValueError("the address must begin with http:// or https:// and a host")
    return str(parsed.origin())
