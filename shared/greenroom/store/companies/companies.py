"""Companies, their keys and their secrets."""

from dataclasses import dataclass
from datetime import datetime

from greenroom.store.base.database import Sql, new_id


@dataclass(frozen=True)
class Key:
    id: str
    name: str
    scopes: list[str]
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


@dataclass(frozen=True, slots=True)
class Holder:
    """Whose key it is."""

    company: int
    key_id: str
    name: str
    scopes: list[str]
    expired: bool
    revoked: bool


@dataclass(frozen=True)
class Company:
    id: str
    name: str


@dataclass(frozen=True, slots=True)
class StoredSecret:
    name: str
    value: bytes
    """Encrypted."""
    origin: str
    updated_at: datetime
    revoked_at: datetime | None


_KEY = "public_id, name, scopes, created_at, expires_at, revoked_at"
_SECRET = "name, value, origin, updated_at, revoked_at"


async def add_company(sql: Sql, name: str, sealed_digest_key: bytes) -> tuple[int, Company]:
    company = Company(new_id("company"), name)
    query = "INSERT INTO companies (public_id, name, digest_key) VALUES ($1, $2, $3) RETURNING id"
    return await sql.fetchval(query, company.id, name, sealed_digest_key), company


async def get_company(sql: Sql, company: int) -> Company:
    (row,) = await sql.fetch("SELECT public_id, name FROM companies WHERE id = $1", company)
    return Company(*row)


async def find_company(sql: Sql, public_id: str) -> int | None:
    company: int | None = await sql.fetchval("SELECT id FROM companies WHERE public_id = $1", public_id)
    return company


async def list_companies(sql: Sql, after: int, limit: int) -> list[tuple[int, Company]]:
    rows = await sql.fetch("SELECT id, public_id, name FROM companies WHERE id > $1 ORDER BY id LIMIT $2", after, limit)
    return [(row[0], Company(*row[1:])) for row in rows]


async def sealed_digest_key(sql: Sql, company: int) -> bytes:
    sealed: bytes = await sql.fetchval("SELECT digest_key FROM companies WHERE id = $1", company)
    return sealed


async def add_key(sql: Sql, company: int, name: str, digest: bytes, scopes: list[str], expires: datetime | None) -> Key:
    (row,) = await sql.fetch(
        f"""INSERT INTO keys (public_id, company_id, name, digest, scopes, expires_at)
            VALUES ($1, $2, $3, $4, $5, $6) RETURNING {_KEY}""",
        *(new_id("key"), company, name, digest, scopes, expires),
    )
    return Key(*row)


async def find_holder(sql: Sql, digest: bytes) -> Holder | None:
    row = await sql.fetchrow(
        """SELECT company_id, public_id, name, scopes, coalesce(expires_at <= now(), false), revoked_at IS NOT NULL
           FROM keys WHERE digest = $1""",
        digest,
    )
    return Holder(*row) if row else None


async def find_working_key(sql: Sql, company: int, key_id: str) -> Key | None:
    row = await sql.fetchrow(
        f"""SELECT {_KEY} FROM keys WHERE company_id = $1 AND public_id = $2
              AND revoked_at IS NULL AND coalesce(expires_at > now(), true)""",
        *(company, key_id),
    )
    return Key(*row) if row else None


async def list_keys(sql: Sql, company: int, after: int, limit: int) -> list[tuple[int, Key]]:
    query = f"SELECT id, {_KEY} FROM keys WHERE company_id = $1 AND id > $2 ORDER BY id LIMIT $3"
    return [(row[0], Key(*row[1:])) for row in await sql.fetch(query, company, after, limit)]


async def lock_admin_keys(sql: Sql, company: int) -> list[str]:
    """The working keys that can make keys. None of them can be revoked by another until the transaction ends."""
    rows = await sql.fetch(
        """SELECT public_id FROM keys
           WHERE company_id = $1 AND 'company:admin' = ANY (scopes)
             AND revoked_at IS NULL AND coalesce(expires_at > now(), true)
           ORDER BY id FOR NO KEY UPDATE""",
        company,
    )
    return [row[0] for row in rows]


async def revoke_key(sql: Sql, company: int, key_id: str) -> Key | None:
    row = await sql.fetchrow(
        f"""UPDATE keys SET revoked_at = coalesce(revoked_at, now())
            WHERE company_id = $1 AND public_id = $2 RETURNING {_KEY}""",
        *(company, key_id),
    )
    return Key(*row) if row else None


async def put_secret(sql: Sql, company: int, name: str, sealed: bytes, origin: str) -> StoredSecret:
    (row,) = await sql.fetch(
        f"""INSERT INTO secrets (company_id, name, value, origin) VALUES ($1, $2, $3, $4)
            ON CONFLICT (company_id, name) DO UPDATE SET value = $3, origin = $4, updated_at = now(), revoked_at = NULL
            RETURNING {_SECRET}""",
        *(company, name, sealed, origin),
    )
    return StoredSecret(*row)


async def secret_origin(sql: Sql, company: int, name: str) -> str | None:
    """Locks the secret, so that its origin cannot change before the transaction ends."""
    query = "SELECT origin FROM secrets WHERE company_id = $1 AND name = $2 FOR UPDATE"
    origin: str | None = await sql.fetchval(query, company, name)
    return origin


async def revoke_secret(sql: Sql, company: int, name: str) -> StoredSecret | None:
    row = await sql.fetchrow(
        f"""UPDATE secrets SET updated_at = coalesce(revoked_at, now()), revoked_at = coalesce(revoked_at, now())
            WHERE company_id = $1 AND name = $2 RETURNING {_SECRET}""",
        *(company, name),
    )
    return StoredSecret(*row) if row else None


async def all_secrets(sql: Sql, company: int) -> list[StoredSecret]:
    query = f'SELECT {_SECRET} FROM secrets WHERE company_id = $1 ORDER BY name COLLATE "C"'
    return [StoredSecret(*row) for row in await sql.fetch(query, company)]


async def secrets_and_whether_budgeted(sql: Sql, company: int) -> tuple[list[StoredSecret], bool]:
    """One query, so that a company with no budget pays nothing for budgets."""
    rows = await sql.fetch(
        f"""SELECT EXISTS (SELECT FROM budgets WHERE company_id = $1), id, {_SECRET}
            FROM (SELECT) one LEFT JOIN secrets ON company_id = $1 ORDER BY name COLLATE "C" """,
        company,
    )
    return [StoredSecret(*row[2:]) for row in rows if row[1]], rows[0][0]


async def list_secrets(sql: Sql, company: int, after: int, limit: int) -> list[tuple[int, StoredSecret]]:
    """By name, from past the secret with the id `after`. Secrets are never deleted, so that one is still there."""
    rows = await sql.fetch(
        f"""SELECT id, {_SECRET} FROM secrets WHERE company_id = $1
              AND name COLLATE "C" > coalesce((SELECT name FROM secrets WHERE company_id = $1 AND id = $2), '')
            ORDER BY name COLLATE "C" LIMIT $3""",
        *(company, after, limit),
    )
    return [(row[0], StoredSecret(*row[1:])) for row in rows]


async def has_ended(sql: Sql, company: int, session_id: str) -> bool:
    query = "SELECT true FROM ended_sessions WHERE company_id = $1 AND session_id = $2"
    return bool(await sql.fetchval(query, company, session_id))


async def end_session(sql: Sql, company: int, session_id: str, expiry: int) -> bool:
    """False if it had ended already."""
    query = "INSERT INTO ended_sessions VALUES ($1, $2, to_timestamp($3)) ON CONFLICT DO NOTHING RETURNING true"
    return bool(await sql.fetchval(query, company, session_id, expiry))


async def forget_expired(sql: Sql, company: int) -> None:
    """A day late, since a token expires by the API's clock, which may be behind this one."""
    query = "DELETE FROM ended_sessions WHERE company_id = $1 AND expires_at < now() - interval '1 day'"
    await sql.execute(query, company)
