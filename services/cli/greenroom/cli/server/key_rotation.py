"""Runs `greenroom rotate-key`, and prints its outcome."""

import asyncio

import typer

from greenroom.cli.exits import refuse
from greenroom.operations.base.settings import VaultSettings
from greenroom.store.base.database import is_migrated, open_pool
from greenroom.store.base.key_rotation import Rotation, rotate
from greenroom.store.base.vault import Vault


async def _rotate(settings: VaultSettings) -> Rotation | None:
    vault = Vault([key.get_secret_value() for key in settings.encryption_key])
    async with open_pool(settings.database_url, 1) as pool:
        return await rotate(pool, vault) if await is_migrated(pool) else None


def rotate_and_report(settings: VaultSettings) -> None:
    """Rotate the key, and exit with 1 unless the first key alone now decrypts everything."""
    if (rotation := asyncio.run(_rotate(settings))) is None:
        refuse("The database has no schema. Run `greenroom migrate` first.")
    for column, count in rotation.resealed.items():
        typer.echo(f"{column}: {count} re-encrypted")
    for column, count in rotation.unreadable.items():
        typer.echo(f"{column}: {count} under a key that GREENROOM_ENCRYPTION_KEY lacks. Add that key.", err=True)
    if not rotation.settled:
        typer.echo("Values are still being written under an older key. Give every process the new one first.", err=True)
    if rotation.unreadable or not rotation.settled:
        typer.echo("Keep the older keys, and run this again.", err=True)
        raise typer.Exit(1)
    typer.echo("Every stored value is under the first key. Once all processes have it first, drop the others.")
