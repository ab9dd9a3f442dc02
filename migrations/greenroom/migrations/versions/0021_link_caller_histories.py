"""Link the histories that callers send"""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.add_column("turns", sa.Column("history_digest", sa.LargeBinary()))
    op.add_column("turns", sa.Column("earlier_digest", sa.LargeBinary()))
    op.create_index(
        "turns_history_digest_idx", "turns", ["history_digest"], postgresql_where=sa.text("history_digest IS NOT NULL")
    )
