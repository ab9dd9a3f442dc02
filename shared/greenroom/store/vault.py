"""Encryption at rest."""

from collections.abc import Sequence

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from greenroom.core.errors import CouldNotRun


class Vault:
    """Seals with the first key and opens with any."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._fernet = MultiFernet([Fernet(key) for key in keys])

    def seal(self, plain: bytes) -> bytes:
        return self._fernet.encrypt(plain)

    def open(self, sealed: bytes) -> bytes:
        try:
            return self._fernet.decrypt(sealed)
        except InvalidToken:
            reason = "A stored value was encrypted with a key that GREENROOM_ENCRYPTION_KEY no longer lists."
            raise CouldNotRun("platform", reason, lasting=True) from None
