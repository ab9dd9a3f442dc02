"""Searches everything that a database holds. It finds the tables and columns by itself, and opens encrypted values."""

import re

import asyncpg
from cryptography.fernet import Fernet, InvalidToken

_FERNET_TOKEN = re.compile(rb"gAAAAA[\w=-]+")


def _as_bytes(value, fernet):
    if isinstance(value, list):
        return b" ".join(_as_bytes(each, fernet) for each in value)
    stored = value if isinstance(value, bytes) else str(value).encode(errors="replace")

    def opened(token):
        try:
            return _as_bytes(fernet.decrypt(token[0]), fernet)
        except InvalidToken:
            return token[0]

    return _FERNET_TOKEN.sub(opened, stored)


async def columns_holding(database_url, encryption_key, words):
    """Return, as `table.column`, every column in which any row holds one of the words, in any letter case."""
    fernet, found = Fernet(encryption_key), set()
    wanted = re.compile("|".join(map(re.escape, words)).encode(), re.IGNORECASE)
    db = await asyncpg.connect(database_url)
    try:
        for (table,) in await db.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
            for row in await db.fetch(f'SELECT * FROM "{table}"'):
                found |= {f"{table}.{name}" for name, value in row.items() if wanted.search(_as_bytes(value, fernet))}
    finally:
        await db.close()
    return found
