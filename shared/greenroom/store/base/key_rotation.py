"""Key rotation encrypts every stored value again with the vault's first key, while the service runs."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy import func

from greenroom.core.errors import CouldNotRun
from greenroom.store.base.database import Row, Sql
from greenroom.store.base.vault import Vault
from greenroom.store.tables import metadata

_BATCH_ROWS = 200
_BATCH_BYTES = 8 * 2**20
"""A batch ends with the value that takes it past this."""
_MOST_PASSES = 4


@dataclass(slots=True)
class Rotation:
    """The outcome of a rotation. Its counts are by `table.column`."""

    resealed: Counter[str] = field(default_factory=Counter)
    unreadable: Counter[str] = field(default_factory=Counter)
    """Values that none of the vault's keys opens."""
    settled: bool = False
    """The last pass found nothing under an older key."""


def sealed_columns() -> list[sa.Column[Any]]:
    return [column for table in metadata.tables.values() for column in table.columns if column.info.get("sealed")]


def _next_batch(column: sa.Column[Any], after: Row | None) -> sa.ClauseElement:
    """Select the column's next values in the order of the primary key, each with its row's physical address."""
    key, size = list(column.table.primary_key), func.octet_length(column)
    rows = sa.select(
        sa.literal_column("ctid").label("address"),
        column.label("sealed"),
        (func.sum(size).over(order_by=key) - size).label("bytes_before"),
        *key,
    ).where(column.is_not(None))
    if after:
        rows = rows.where(sa.tuple_(*key) > sa.tuple_(*(sa.literal(after[each.name], each.type) for each in key)))
    batch = rows.order_by(*key).limit(_BATCH_ROWS).subquery()
    return sa.select(batch).where(batch.c.bytes_before < _BATCH_BYTES).order_by(*(batch.c[each.name] for each in key))


async def _reseal(sql: Sql, vault: Vault, column: sa.Column[Any], rotation: Rotation) -> int:
    """Make one pass over a column, and return how many values it found under an older key."""
    # A row that was written since it was read is left for the next pass, so no newer value is lost.
    write = sa.text(f"""
        UPDATE "{column.table.name}" t SET "{column.name}" = m.new
        FROM unnest(CAST(:addresses AS tid[]), CAST(:old AS bytea[]), CAST(:new AS bytea[])) AS m (address, old, new)
        WHERE t.ctid = ANY (:addresses) AND t.ctid = m.address AND t."{column.name}" = m.old""")
    stale = 0
    last: Row | None = None
    while rows := await sql.all(_next_batch(column, last)):
        last, addresses, old, new = rows[-1], [], [], []
        for row in rows:
            try:
                if resealed := vault.resealed(row["sealed"]):
                    addresses.append(row["address"])
                    old.append(row["sealed"])
                    new.append(resealed)
            except CouldNotRun:
                rotation.unreadable[str(column)] += 1
        if addresses:
            stale += len(addresses)
            rotation.resealed[str(column)] += await sql.execute(write, addresses=addresses, old=old, new=new)
    return stale


async def rotate(sql: Sql, vault: Vault) -> Rotation:
    """Rotate every encrypted column. Each batch commits by itself, so it can be stopped and started at any point."""
    rotation = Rotation()
    for _ in range(_MOST_PASSES):
        rotation.unreadable.clear()
        rotation.settled = not sum([await _reseal(sql, vault, column, rotation) for column in sealed_columns()])
        if rotation.settled:
            break
    return rotation
