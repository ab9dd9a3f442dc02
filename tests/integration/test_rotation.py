import asyncio

from cryptography.fernet import Fernet
from typer.testing import CliRunner

from greenroom.cli.main import app
from greenroom.core.reading import Parsed
from greenroom.migrations.upgrade import upgrade
from greenroom.operations import access, drafts, keys, secrets
from greenroom.operations.services import open_services
from greenroom.operations.settings import Settings
from greenroom.store import companies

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
