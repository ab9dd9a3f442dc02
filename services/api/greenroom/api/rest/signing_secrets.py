"""The secret that signs calls to hosts."""

from greenroom.api.inputs import Who
from greenroom.api.routing import Routes
from greenroom.operations import signing_secrets
from greenroom.operations.signing_secrets import SigningSecret

route = Routes("company")


@route("GET /v1/signing_secret", signing_secrets.get_signing_secret)
async def get_signing_secret(caller: Who) -> SigningSecret:
    return await signing_secrets.get_signing_secret(caller)


@route("POST /v1/signing_secret/rotate", signing_secrets.rotate_signing_secret)
async def rotate_signing_secret(caller: Who) -> SigningSecret:
    return await signing_secrets.rotate_signing_secret(caller)
