"""The secret that signs a company's calls to its agents' hosts."""

from greenroom.core.signing import new_signing_secret
from greenroom.store.base.database import Sql
from greenroom.store.base.vault import Vault

_PUT = "INSERT INTO signing_secrets AS s (company_id, value) VALUES ($1, $2) ON CONFLICT (company_id) DO UPDATE"


async def signing_secret(sql: Sql, vault: Vault, company: int) -> str:
    """It is made on first use."""
    sealed = await sql.fetchval("SELECT value FROM signing_secrets WHERE company_id = $1", company)
    if sealed is None:
        new = vault.seal(new_signing_secret().encode())
        sealed = await sql.fetchval(f"{_PUT} SET value = s.value RETURNING value", company, new)
    return vault.open(sealed).decode()


async def replace_signing_secret(sql: Sql, vault: Vault, company: int) -> str:
    secret = new_signing_secret()
    await sql.execute(f"{_PUT} SET value = $2", company, vault.seal(secret.encode()))
    return secret
