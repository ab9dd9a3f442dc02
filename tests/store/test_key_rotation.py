"""After key rotation, no stored value needs the old key."""

import asyncio
from datetime import UTC, datetime

import asyncpg
from cryptography.fernet import Fernet
from sqlalchemy import DateTime
from sqlalchemy.dialects.postgresql import JSONB
from typer.testing import CliRunner

from greenroom.cli.main import app
from greenroom.core.parsing import Parsed
from greenroom.migrations.upgrade import upgrade
from greenroom.operations.agents import drafts
from greenroom.operations.base import access
from greenroom.operations.base.services import open_services
from greenroom.operations.base.settings import Settings
from greenroom.operations.companies import keys, secrets
from greenroom.store.base import key_rotation
from greenroom.store.base.database import Sql
from greenroom.store.base.vault import Vault
from greenroom.store.companies import companies

DOCUMENT = {
    "model": {"name": "local", "base_url": "https://model.example/v1"},
    "host": {"url": "https://crm.example", "headers": {"X-Key": "a-header-value"}},
}
SECRETS = {f"S{n}": f"value-{n}" for n in range(210)}


def test_after_rotation_the_old_key_can_be_dropped(databases):
    url, old, new = databases.new_database(), Fernet.generate_key().decode(), Fernet.generate_key().decode()
    upgrade(url)

    def services_with(key):
        return open_services(Settings(database_url=url, redis_url=databases.redis_url, encryption_key=key))

    def rotate_key(listed):
        variables = {"GREENROOM_DATABASE_URL": url, "GREENROOM_ENCRYPTION_KEY": listed}
        return CliRunner().invoke(app, ["rotate-key"], env=variables, catch_exceptions=False)

    async def fill():
        async with services_with(old) as services:
            key = (await keys.create_company(services, keys.NewCompany(name="Acme"))).api_key
            caller = await access.authenticate(services, key)
            for name, value in SECRETS.items():
                await secrets.put_secret(caller, name, secrets.NewSecret(value=value, endpoint="https://crm.example"))
            return key, (await drafts.save_draft(caller, "support", Parsed.of(DOCUMENT))).content_hash

    async def read(key):
        async with services_with(new) as services:
            caller = await access.authenticate(services, key)
            shown = (await drafts.get_draft(caller, "support")).document
            stored = await companies.all_secrets(services.db, caller.company)
            values = {each.name: services.vault.open(each.value).decode() for each in stored}
            return values, (await drafts.save_draft(caller, "support", Parsed.of(shown))).content_hash

    key, content_hash = asyncio.run(fill())
    without_the_old_key = rotate_key(new)
    assert without_the_old_key.exit_code == 1 and "secrets.value: 210 under a key" in without_the_old_key.output
    rotated = rotate_key(f"{new},{old}")
    assert rotated.exit_code == 0 and "secrets.value: 210 re-encrypted" in rotated.output
    assert asyncio.run(read(key)) == (SECRETS, content_hash)


class Weighing(Sql):
    """A connection that notes the size of each batch of sealed values read through it."""

    def __init__(self, connection):
        super().__init__(connection)
        self.sizes = []

    async def all(self, statement, /, **parameters):
        rows = await super().all(statement, **parameters)
        self.sizes.append(sum(len(row["sealed"]) for row in rows))
        return rows


async def insert(sql, table, n, sealed):
    samples = {int: n, str: str(n), bytes: b"%d" % n, bool: False, list: []}
    needed = [each for each in table.columns if not each.nullable and each.server_default is None]
    row = {each.name: "{}" if isinstance(each.type, JSONB) else samples.get(each.type.python_type) for each in needed}
    row |= {each.name: datetime.now(UTC) for each in needed if isinstance(each.type, DateTime)} | sealed
    places = ", ".join(f"${n + 1}" for n in range(len(row)))
    names = ", ".join(f'"{name}"' for name in row)
    await sql.execute(f"INSERT INTO {table.name} ({names}) VALUES ({places})", *row.values())


async def test_every_sealed_column_is_rotated_in_batches_of_bounded_size(databases, monkeypatch):
    url, old, new = databases.new_database(), Fernet.generate_key().decode(), Fernet.generate_key().decode()
    await asyncio.to_thread(upgrade, url)
    monkeypatch.setattr(key_rotation, "_BATCH_BYTES", 2000)
    columns, plain = key_rotation.sealed_columns(), b"x" * 1000
    sql = await asyncpg.connect(url)
    try:
        await sql.execute("SET session_replication_role = replica")  # The rows need no parents.
        for table in {column.table for column in columns}:
            own = [column for column in columns if column.table is table]
            for n in range(5):
                await insert(sql, table, n, {column.name: Vault([old]).seal(plain) for column in own})
            if all(column.nullable for column in own):
                await insert(sql, table, 5, {})
        done = await key_rotation.rotate(weighing := Weighing(sql), Vault([new, old]))
        assert (done.settled, done.unreadable, done.resealed) == (True, {}, {str(column): 5 for column in columns})
        assert 2000 < max(weighing.sizes) < 4000
        for column in columns:
            rows = await sql.fetch(f"SELECT {column.name} FROM {column.table.name}")
            assert [Vault([new]).open(row[0]) for row in rows if row[0]] == [plain] * 5
    finally:
        await sql.close()
