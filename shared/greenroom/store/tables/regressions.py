"""What each comparison with a live release found. Like the rest of the gate's state, it outlives the run."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from greenroom.store.tables.columns import belongs_to, metadata, required

sa.Table(
    "regressions",
    metadata,
    belongs_to("snapshot_id", "snapshots"),
    required("run_order", sa.BigInteger),
    required("run_id"),
    required("regression", JSONB),
    sa.PrimaryKeyConstraint("snapshot_id", "run_order"),
)
