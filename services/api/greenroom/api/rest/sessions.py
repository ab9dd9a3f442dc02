"""Short-lived tokens for browsers."""

from typing import Annotated

from greenroom.api.inputs import Who, body
from greenroom.api.routing import Routes
from greenroom.operations.companies import console_access, sessions
from greenroom.operations.companies.console_access import SignInLink
from greenroom.operations.companies.sessions import NewSession, Session

route = Routes("company")


@route("POST /v1/sessions", "any key", 201)
async def create_session(caller: Who, new: Annotated[NewSession, body(NewSession)]) -> Session:
    return await sessions.create_session(caller, new)


@route("POST /v1/sessions/links", console_access.create_sign_in_link, 201)
async def create_sign_in_link(caller: Who) -> SignInLink:
    return await console_access.create_sign_in_link(caller)


@route("DELETE /v1/sessions/current", "any key", 204)
async def end_session(caller: Who) -> None:
    await sessions.end_session(caller)
