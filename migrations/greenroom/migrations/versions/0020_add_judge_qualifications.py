"""Add judge qualifications"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.create_table(
        "judge_qualifications",
        sa.Column("company_id", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("mistakes", ARRAY(sa.Text())),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["company_id"], ["companies.id"], "judge_qualifications_company_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("company_id", "digest", name="judge_qualifications_pkey"),
    )
