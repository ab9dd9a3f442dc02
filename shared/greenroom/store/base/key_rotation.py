"""Moving every sealed value to the vault's first key, while the service runs."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from greenroom.core.errors import CouldNotRun
from greenroom.store.base.database import Sql
from greenroom.store.base.vault import Vault
from greenroom.store.tables import metadata

_BATCH_ROWS = 200
_BATCH_BYTES = 8 * 2**20
"""A batch ends with the value that takes it past this."""
_MOST_PASSES = 4


@dataclass(slots=True)
class Rotation:
    """Counts are by `table.column`."""

    resealed: Counter[str] = field(default_factory=Counter)
    unreadable: Counter[str] = field(default_factory=Counter)
    """Values that none of the vault's keys opens."""
    settled: bool = False
    """The last pass found nothing under an older key."""


def sealed_columns() -> list[sa.Column[Any]]:
    return [column for table in metadata.tables.values() for column in table.columns if column.info.get("sealed")]


async def _reseal(sql: Sql, vault: Vault, column: sa.Column[Any], rotation: Rotation) -> int:
    """One pass over a column. Returns how many values it found under an older key."""
    table, value, label = f'"{column.table.name}"', f'"{column.name}"', str(column)
    names = [f'"{each.name}"' for each in column.table.primary_key]
    key = ", ".join(names)
    later = f"AND ({key}) > ({', '.join(f'${n + 1}' for n in range(len(names)))})"
    stale = 0
    after: tuple[Any, ...] = ()

    def batch() -> str:
        return f"""SELECT place, {value}, {key} FROM (
                       SELECT ctid AS place, {value}, {key},
                              sum(octet_length({value})) OVER (ORDER BY {key}) - octet_length({value}) AS bytes_before
                       FROM {table} WHERE {value} IS NOT NULL {later if after else ""}
                       ORDER BY {key} LIMIT {_BATCH_ROWS}
                   ) next WHERE bytes_before < {_BATCH_BYTES} ORDER BY {key}"""

    while rows := await sql.fetch(batch(), *after):
        after, moved = tuple(rows[-1])[2:], []
        for place, old, *_ in rows:
            try:
                if new := vault.resealed(old):
                    moved.append((place, old, new))
            except CouldNotRun:
                rotation.unreadable[label] += 1
        if not moved:
            continue
        stale += len(moved)
        # A row that was written since it was read is left for the next pass, so no newer value is lost.
        written = await sql.fetch(
            f"""UPDATE {table} t SET {value} = m.fresh
                FROM unnest($1::tid[], $2::bytea[], $3::bytea[]) AS m (place, stale, fresh)
                WHERE t.ctid = ANY ($1) AND t.ctid = m.place AND t.{value} = m.stale RETURNING 1""",
            *zip(*moved, strict=True),
        )
        rotation.resealed[label] += len(written)
    return stale


async def rotate(sql: Sql, vault: Vault) -> Rotation:
    """Each batch commits by itself, so it can be stopped and started again at any point."""
    rotation = Rotation()
    for _ in range(_MOST_PASSES):
        rotation.unreadable.clear()
        rotation.settled = not sum([await _reseal(sql, vault, column, rotation) for column in sealed_columns()])
        if rotation.settled:
            break
    return rotation
