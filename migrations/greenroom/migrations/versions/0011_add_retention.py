"""Add what retention needs"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    for name in ("kept", "datasets_alone", "stored_cap_reached"):
        op.add_column("runs", sa.Column(name, sa.Boolean(), server_default=sa.text("false"), nullable=False))
    op.create_table("swept_runs", sa.Column("id", sa.BigInteger(), autoincrement=False, primary_key=True))
