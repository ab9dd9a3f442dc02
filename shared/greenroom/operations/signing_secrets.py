"""The secret with which a host checks that a call came from Greenroom."""

from dataclasses import dataclass, field

from greenroom.operations.access import Caller, needs
from greenroom.store.signing_secrets import replace_signing_secret, signing_secret


@dataclass(frozen=True)
class SigningSecret:
    secret: str = field(repr=False)


@needs("company:admin")
async def get_signing_secret(caller: Caller) -> SigningSecret:
    return SigningSecret(await signing_secret(caller.services.db, caller.services.vault, caller.company))


@needs("company:admin")
async def rotate_signing_secret(caller: Caller) -> SigningSecret:
    """The next call to a host is signed with the new one alone."""
    async with caller.services.transaction() as sql:
        secret = await replace_signing_secret(sql, caller.services.vault, caller.company)
        await caller.did(sql, "signing_secret.rotated", "host")
    return SigningSecret(secret)
