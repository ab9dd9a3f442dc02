"""The tables of what ElevenLabs' clients send: tests, tools, agents and test invocations."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from greenroom.store.tables.columns import belongs_to, metadata, optional, public_id, required, serial, timestamp

# An object is deleted along with its library test or its agent.
convai_objects = sa.Table(
    "convai_objects",
    metadata,
    serial(),
    public_id(),
    belongs_to("company_id", "companies"),
    required("kind"),
    sa.Column("test_id", sa.Text, sa.ForeignKey("library.public_id", ondelete="CASCADE"), index=True),
    sa.Column("agent_id", sa.BigInteger, sa.ForeignKey("agents.id", ondelete="CASCADE"), index=True),
    required("content", sa.LargeBinary, info={"sealed": True}),
    required("created_by"),
    timestamp(),
    timestamp("updated_at"),
    sa.Index(None, "company_id", "kind", "id"),
)


invocations = sa.Table(
    "invocations",
    metadata,
    belongs_to("run_id", "runs", primary_key=True, autoincrement=False),
    belongs_to("company_id", "companies"),
    required("agent_ref"),
    optional("name"),
    required("repeat_count", sa.Integer),
    required("test_ids", ARRAY(sa.Text)),
    required("run_count", sa.Integer, "0"),
    sa.Index(None, "company_id", "run_id"),
)

invocation_runs = sa.Table(
    "invocation_runs",
    metadata,
    belongs_to("run_id", "runs", primary_key=True, autoincrement=False),
    sa.Column(
        "invocation_id",
        sa.BigInteger,
        sa.ForeignKey("invocations.run_id", ondelete="CASCADE"),
        nullable=False,
        index=True,
    ),
    # The draft's hash, where the draft's own agent played.
    optional("version"),
    required("tests", sa.LargeBinary),
    required("definitions", sa.LargeBinary),
    # For a resubmission, the key of the first attempt that each of its trials plays again.
    optional("replaces", ARRAY(sa.BigInteger)),
)
