"""Step tokens: JWTs with which a step, or the server that it calls, may use Greenroom's API for some minutes."""

import hmac
import time
from collections.abc import Sequence
from dataclasses import dataclass

import jwt
from pydantic import SecretStr

from greenroom.core.errors import Unauthenticated

_AUDIENCE = "greenroom:step"
_ALGORITHM = "HS256"


@dataclass(frozen=True, slots=True)
class Grant:
    company: int
    agent: str
    scopes: Sequence[str]
    """Those that the step asked for."""
    depth: int = 1
    """How many turns lead to this token, each begun with a token of the one before."""


def _signing_key(encryption_key: SecretStr) -> bytes:
    return hmac.digest(encryption_key.get_secret_value().encode(), _AUDIENCE.encode(), "sha256")


def issue_token(encryption_keys: Sequence[SecretStr], grant: Grant, seconds: int) -> str:
    claims = {"aud": _AUDIENCE, "sub": grant.agent, "company": grant.company, "scope": " ".join(grant.scopes)}
    expiry = int(time.time()) + seconds
    return jwt.encode(claims | {"depth": grant.depth, "exp": expiry}, _signing_key(encryption_keys[0]), _ALGORITHM)


def read_token(encryption_keys: Sequence[SecretStr], token: str) -> Grant | None:
    """None unless one of the keys signed it, so a token outlasts a rotation for as long as its key is listed."""
    for key in encryption_keys:
        try:
            claims = jwt.decode(token.encode(errors="replace"), _signing_key(key), [_ALGORITHM], audience=_AUDIENCE)
        except jwt.ExpiredSignatureError:
            raise Unauthenticated("unauthenticated", "This step token is past its expiry.") from None
        except jwt.InvalidTokenError:
            continue
        return Grant(claims["company"], claims["sub"], claims["scope"].split(), claims["depth"])
    return None
