"""Stop repeating a settled test"""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("trials", sa.Column("held", sa.Boolean(), server_default=sa.text("false"), nullable=False))
    op.add_column("runs", sa.Column("held", sa.Integer(), server_default=sa.text("0"), nullable=False))
    op.add_column("runs", sa.Column("saved_trials", sa.Integer(), server_default=sa.text("0"), nullable=False))
    op.add_column("runs", sa.Column("saved_tokens", sa.BigInteger(), server_default=sa.text("0"), nullable=False))
