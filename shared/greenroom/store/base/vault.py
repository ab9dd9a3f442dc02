"""The vault encrypts ("seals") values before they are stored, and decrypts ("opens") them."""

from collections.abc import Sequence

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from greenroom.core.errors import CouldNotRun


class Vault:
    """Encrypts with the first of its keys, and decrypts with any of them."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._fernet = MultiFernet([Fernet(key) for key in keys])
        self._first = Fernet(keys[0])

    def seal(self, plain: bytes) -> bytes:
        return self._fernet.encrypt(plain)

    def open(self, sealed: bytes) -> bytes:
        try:
            return self._fernet.decrypt(sealed)
        except InvalidToken:
            reason = "A stored value was encrypted with a key that GREENROOM_ENCRYPTION_KEY no longer lists."
            raise CouldNotRun("platform", reason, lasting=True) from None

    def resealed(self, sealed: bytes) -> bytes | None:
        """Return the value encrypted with the first key, or None if it already is."""
        try:
            self._first.decrypt(sealed)
        except InvalidToken:
            return self.seal(self.open(sealed))
        return None
