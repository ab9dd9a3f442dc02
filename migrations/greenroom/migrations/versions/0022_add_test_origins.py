"""Add test origins"""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.add_column("snapshots", sa.Column("erased_tests", sa.Integer(), nullable=False, server_default=sa.text("0")))
    op.create_table(
        "test_origins",
        sa.Column("company_id", sa.BigInteger(), nullable=False),
        sa.Column("marker", sa.Text(), nullable=False),
        sa.Column("contact_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["company_id", "contact_id"],
            ["contacts.company_id", "contacts.id"],
            "test_origins_company_id_contact_id_fkey",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("company_id", "marker", "contact_id", name="test_origins_pkey"),
    )
    op.create_index("test_origins_company_id_contact_id_idx", "test_origins", ["company_id", "contact_id"])
    op.create_table(
        "erased_origins",
        sa.Column("company_id", sa.BigInteger(), nullable=False),
        sa.Column("marker", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["company_id"], ["companies.id"], "erased_origins_company_id_fkey", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("company_id", "marker", name="erased_origins_pkey"),
    )
    op.create_table(
        "pending_erasures",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("company_id", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["company_id"], ["companies.id"], "pending_erasures_company_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pending_erasures_pkey"),
    )
    op.create_index("pending_erasures_company_id_idx", "pending_erasures", ["company_id"])
