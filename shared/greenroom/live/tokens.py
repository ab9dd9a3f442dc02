"""Signs and reads expiring tokens. Each kind has a signing key of its own, so that none can pass for another."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass

import jwt
from pydantic import SecretStr

from greenroom.core.errors import Unauthenticated
from greenroom.core.jsons import JsonObject

_ALGORITHM = "HS256"


@dataclass(frozen=True, slots=True)
class TokenKind:
    audience: str
    name: str
    """The name of this kind of token in error messages."""

    def _signing_key(self, encryption_key: SecretStr) -> bytes:
        return hmac.digest(encryption_key.get_secret_value().encode(), self.audience.encode(), "sha256")

    def sign(self, encryption_keys: Sequence[SecretStr], claims: JsonObject, expiry: int) -> str:
        claims = claims | {"aud": self.audience, "exp": expiry}
        return jwt.encode(claims, self._signing_key(encryption_keys[0]), _ALGORITHM)

    def read(self, encryption_keys: Sequence[SecretStr], token: str) -> JsonObject | None:
        """Return the claims if any of the keys signed the token, so it outlasts a rotation while its key is listed."""
        encoded = token.encode(errors="replace")
        for key in encryption_keys:
            try:
                return jwt.decode(encoded, self._signing_key(key), [_ALGORITHM], audience=self.audience)
            except jwt.ExpiredSignatureError:
                raise Unauthenticated("unauthenticated", f"This {self.name} is past its expiry.") from None
            except jwt.InvalidTokenError:
                continue
        return None
