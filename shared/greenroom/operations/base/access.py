"""Who is calling, and what they may do. Each operation names its scope, so no door can forget it."""

import hashlib
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar, get_args

from greenroom.core.errors import Forbidden, Unauthenticated
from greenroom.core.jsons import Json
from greenroom.live.step_tokens import read_token
from greenroom.live.tokens import TokenKind
from greenroom.operations.base.services import Services
from greenroom.store.base.database import Sql
from greenroom.store.companies import audit, companies

Scope = Literal["data:read", "data:write", "runs:write", "automation:admin", "chat", "company:admin"]
Role = Literal["owner", "deploy", "ci", "editor", "viewer", "channel"]

SCOPES: tuple[Scope, ...] = get_args(Scope)
ROLES: dict[Role, tuple[Scope, ...]] = {
    "owner": SCOPES,
    "deploy": SCOPES[:4],
    "ci": ("data:read", "runs:write"),
    "editor": SCOPES[:2],
    "viewer": ("data:read",),
    "channel": ("chat",),
}
STEP_TOKEN_SCOPES = frozenset({"data:read", "data:write", "chat"})
"""A step token is granted no others, whatever it asks for."""

SESSION = TokenKind("greenroom:session", "session")

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Caller:
    services: Services
    company: int
    name: str
    key_id: str | None
    scopes: frozenset[str]
    depth: int = 0
    """A step token's `Grant.depth`, and 0 for a key."""
    session_ends: int | None = None
    """For a session, in Unix seconds. Its `key_id` is that of the key which started it."""
    session_id: str | None = None

    @property
    def is_step_token(self) -> bool:
        return self.depth > 0

    def may(self, scope: Scope) -> bool:
        return scope in self.scopes or (scope == "runs:write" and "automation:admin" in self.scopes)

    def require(self, scope: Scope) -> None:
        if not self.may(scope):
            if scope not in STEP_TOKEN_SCOPES:
                self.refuse_step_token()
            holder = "session" if self.session_ends else "key"
            raise Forbidden("forbidden", f"This needs the scope `{scope}`, which the {holder} lacks.", scope=scope)

    def refuse_step_token(self, deed: str = "do this") -> None:
        if self.is_step_token:
            raise Forbidden("forbidden", f"A step token cannot {deed}, whatever its scopes. Use a key.")

    async def require_working_key(self, sql: Sql) -> None:
        """For a call that acts long after it was let in."""
        if self.key_id and not await companies.find_working_key(sql, self.company, self.key_id):
            raise Unauthenticated("unauthenticated", "This key was revoked, or expired, while the call waited.")
        if self.session_ends and self.session_ends <= time.time():
            raise Unauthenticated("unauthenticated", "This session expired while the call waited.")
        await self.refuse_ended_session(sql)

    async def refuse_ended_session(self, sql: Sql) -> None:
        if self.session_id and await companies.has_ended(sql, self.company, self.session_id):
            raise Unauthenticated("unauthenticated", "This session was signed out.")

    async def audit(self, sql: Sql, action: str, subject: str, **facts: Json) -> None:
        """Write the audit log."""
        await audit.add_entry(sql, self.company, self.name, self.key_id, action, subject, facts)


SCOPE_OF: dict[object, Scope] = {}
"""Lets a door refuse a caller before it reads their request."""


def needs(
    scope: Scope, *, step_token: bool | None = None
) -> Callable[
    [Callable[Concatenate[Caller, P], Awaitable[T]]], Callable[Concatenate[Caller, P], Coroutine[Any, Any, T]]
]:
    """`step_token` says whether one that has the scope is let in. By default it is only to read and to chat."""
    open_to_step_tokens = scope in ("data:read", "chat") if step_token is None else step_token

    def guard(
        operation: Callable[Concatenate[Caller, P], Awaitable[T]],
    ) -> Callable[Concatenate[Caller, P], Coroutine[Any, Any, T]]:
        @wraps(operation)
        async def guarded(caller: Caller, /, *args: P.args, **kwargs: P.kwargs) -> T:
            caller.require(scope)
            if not open_to_step_tokens:
                caller.refuse_step_token()
            return await operation(caller, *args, **kwargs)

        SCOPE_OF[guarded] = scope
        return guarded

    return guard


def key_digest(key: str) -> bytes:
    """A key is 256 random bits, so a fast hash hides it as well as a slow one would."""
    return hashlib.sha256(key.encode(errors="replace")).digest()


async def working_key(sql: Sql, company: int, key_id: str) -> companies.Key:
    if key := await companies.find_working_key(sql, company, key_id):
        return key
    raise Unauthenticated("unauthenticated", "The key behind this token is revoked, or past its expiry.")


async def on_behalf_of_key(
    services: Services, company: int, key_id: str, scopes: Iterable[str], session_id: str | None, ends: int | None
) -> Caller:
    """The holder of a token that a key asked for. The key is read each time, so that revoking it ends the token."""
    key = await working_key(services.db, company, key_id)
    caller = Caller(services, company, key.name, key.id, frozenset(scopes), session_ends=ends, session_id=session_id)
    await caller.refuse_ended_session(services.db)
    return caller


async def authenticate(services: Services, key: str | None) -> Caller:
    if not key:
        raise Unauthenticated("unauthenticated", "Send a key, as `Authorization: Bearer <key>` or `x-api-key: <key>`.")
    if "." in key and (grant := read_token(services.settings.encryption_key, key)):
        scopes = STEP_TOKEN_SCOPES.intersection(grant.scopes)
        return Caller(services, grant.company, f"a step of {grant.agent}", None, scopes, grant.depth)
    if "." in key and (claims := SESSION.read(services.settings.encryption_key, key)):
        session = claims["jti"], claims["exp"]
        return await on_behalf_of_key(services, claims["company"], claims["key"], claims["scopes"], *session)
    holder = await companies.find_holder(services.db, key_digest(key))
    if holder is None or holder.revoked or holder.expired:
        state = "not known" if holder is None else "revoked" if holder.revoked else "past its expiry"
        raise Unauthenticated("unauthenticated", f"This key is {state}.")
    return Caller(services, holder.company, holder.name, holder.key_id, frozenset(holder.scopes))
