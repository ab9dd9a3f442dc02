"""This module signs and checks a run's `events_url`.

A browser's EventSource sends no headers, so the address itself says who may follow the run.
"""

import time

from greenroom.core.errors import Unauthenticated
from greenroom.live.tokens import TokenKind
from greenroom.operations.base.access import Caller, caller_for_token
from greenroom.operations.base.services import Services

_LINK = TokenKind("greenroom:events", "`events_url`")
_HOUR = 3600


def events_url(caller: Caller, run_id: str) -> str | None:
    """Return the signed address of the run's events.

    Return None for a caller who may not follow the run, and for a step token, whose answers are kept in transcripts.
    """
    if caller.key_id is None or not caller.may("data:read"):
        return None
    # It ends on the hour, so that a page that reads the run again sees the same address and keeps its stream.
    expiry = (int(time.time()) // _HOUR + 2) * _HOUR
    claims = {"sub": run_id, "company": caller.company, "key": caller.key_id}
    claims |= {"session": caller.session_id, "session_ends": caller.session_ends}
    token = _LINK.sign(caller.services.settings.encryption_key, claims, min(expiry, caller.session_ends or expiry))
    return f"/v1/runs/{run_id}/events?token={token}"


async def authenticate_link(services: Services, token: str, run_id: str) -> Caller:
    """Return the caller that the token of an `events_url` stands for. Use it only to follow that run."""
    claims = _LINK.read(services.settings.encryption_key, token)
    if claims is None or claims["sub"] != run_id:
        raise Unauthenticated("unauthenticated", "This is not the run's `events_url`. Read the run for a new one.")
    return await caller_for_token(
        services,
        claims["company"],
        claims["key"],
        ["data:read"],
        session_id=claims["session"],
        session_ends=claims["session_ends"],
    )
