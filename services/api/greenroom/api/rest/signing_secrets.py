"""The secret that signs calls to hosts."""

from greenroom.api.inputs import Who
from greenroom.api.routing import Routes
from greenroom.operations.companies import secrets
from greenroom.operations.companies.secrets import SigningSecret

route = Routes("company")


@route("GET /v1/signing_secret", secrets.get_signing_secret)
async def get_signing_secret(caller: Who) -> SigningSecret:
    return await secrets.get_signing_secret(caller)


@route("POST /v1/signing_secret/rotate", secrets.rotate_signing_secret)
async def rotate_signing_secret(caller: Who) -> SigningSecret:
    return await secrets.rotate_signing_secret(caller)
