"""Queries on the secret that signs a company's calls to its agents' hosts."""

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlalchemy.dialects.postgresql import insert

from greenroom.core.signing import new_signing_secret
from greenroom.store.base.database import Sql
from greenroom.store.base.vault import Vault
from greenroom.store.tables.companies import signing_secrets

_FIND = sa.select(signing_secrets.c.value).where(signing_secrets.c.company_id == bindparam("company"))


async def signing_secret(sql: Sql, vault: Vault, company: int) -> str:
    """Return the company's signing secret, which is made on first use."""
    sealed = await sql.scalar(_FIND, company=company)
    if sealed is None:
        new = insert(signing_secrets).values(company_id=company, value=vault.seal(new_signing_secret().encode()))
        # If another request has just made one, this update changes nothing and returns that one.
        add = new.on_conflict_do_update(index_elements=["company_id"], set_={"value": signing_secrets.c.value})
        sealed = await sql.scalar(add.returning(signing_secrets.c.value))
    return vault.open(sealed).decode()


async def replace_signing_secret(sql: Sql, vault: Vault, company: int) -> str:
    secret = new_signing_secret()
    new = insert(signing_secrets).values(company_id=company, value=vault.seal(secret.encode()))
    await sql.execute(new.on_conflict_do_update(index_elements=["company_id"], set_={"value": new.excluded.value}))
    return secret
