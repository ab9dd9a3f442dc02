"""Runs that have been deleted, and whose trials are still to go."""

import sqlalchemy as sa

from greenroom.store.tables.columns import metadata

sa.Table("swept_runs", metadata, sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False))
