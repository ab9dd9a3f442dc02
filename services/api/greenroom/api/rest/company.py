"""Companies, keys, secrets and the audit log."""

from typing import Annotated

from fastapi import Request

from greenroom.api.inputs import Paged, Who, body, services_of
from greenroom.api.routing import Routes
from greenroom.document.base.strict import Moment
from greenroom.operations.base.paging import Page
from greenroom.operations.companies import audit, keys, secrets
from greenroom.operations.companies.keys import CreatedCompany, CreatedKey, Me, NewCompany, NewKey
from greenroom.operations.companies.secrets import NewSecret, Secret
from greenroom.store.companies.audit import AuditEntry, AuditFilter
from greenroom.store.companies.companies import Company, Key

route = Routes("company")


@route("POST /v1/companies", "operator", 201)
async def create_company(request: Request, new: Annotated[NewCompany, body(NewCompany)]) -> CreatedCompany:
    return await keys.create_company(services_of(request), new)


@route("GET /v1/companies", "operator")
async def list_companies(request: Request, paging: Paged) -> Page[Company]:
    return await keys.list_companies(services_of(request), paging)


@route("POST /v1/companies/{company_id}/keys", "operator", 201)
async def issue_key(request: Request, company_id: str, new: Annotated[NewKey, body(NewKey)]) -> CreatedKey:
    return await keys.issue_key(services_of(request), company_id, new)


@route("GET /v1/me", "any key")
async def get_me(caller: Who) -> Me:
    return await keys.who_am_i(caller)


@route("POST /v1/keys", keys.create_key, 201)
async def create_key(caller: Who, new: Annotated[NewKey, body(NewKey)]) -> CreatedKey:
    return await keys.create_key(caller, new)


@route("GET /v1/keys", keys.list_keys)
async def list_keys(caller: Who, paging: Paged) -> Page[Key]:
    return await keys.list_keys(caller, paging)


@route("DELETE /v1/keys/{key_id}", keys.revoke_key)
async def revoke_key(caller: Who, key_id: str) -> Key:
    return await keys.revoke_key(caller, key_id)


@route("PUT /v1/secrets/{name}", secrets.put_secret)
async def put_secret(caller: Who, name: str, new: Annotated[NewSecret, body(NewSecret)]) -> Secret:
    return await secrets.put_secret(caller, name, new)


@route("GET /v1/secrets", secrets.list_secrets)
async def list_secrets(caller: Who, paging: Paged) -> Page[Secret]:
    return await secrets.list_secrets(caller, paging)


@route("POST /v1/secrets/{name}/revoke", secrets.revoke_secret)
async def revoke_secret(caller: Who, name: str) -> Secret:
    return await secrets.revoke_secret(caller, name)


@route("GET /v1/audit", audit.list_audit)
async def list_audit(
    caller: Who,
    paging: Paged,
    *,
    action: str | None = None,
    actor: str | None = None,
    key_id: str | None = None,
    subject: str | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
) -> Page[AuditEntry]:
    return await audit.list_audit(caller, AuditFilter(action, actor, key_id, subject, since, until), paging)
