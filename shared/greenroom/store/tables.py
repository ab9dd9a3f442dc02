"""The schema. A test holds the migrations to it.

Documents and transcripts are `bytea`, because `jsonb` and `text` refuse NUL and half a surrogate pair, and
`jsonb` reorders a schema's properties. What is queried stands in columns of its own.
"""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB
from sqlalchemy.types import TypeEngine

metadata = sa.MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_N_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
        "ix": "%(table_name)s_%(column_0_N_name)s_idx",
    }
)

Column = sa.Column[Any]
Kind = type[TypeEngine[Any]] | TypeEngine[Any]
Time = sa.DateTime(timezone=True)


def _serial() -> Column:
    return sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True)


def _public_id() -> Column:
    return sa.Column("public_id", sa.Text, nullable=False, unique=True)


def _of(name: str, table: str, **options: Any) -> Column:
    return sa.Column(name, sa.BigInteger, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False, **options)


def _required(name: str, kind: Kind = sa.Text, default: str | None = None, **options: Any) -> Column:
    return sa.Column(name, kind, nullable=False, server_default=sa.text(default) if default else None, **options)


def _optional(name: str, kind: Kind = sa.Text) -> Column:
    return sa.Column(name, kind)


def _now(name: str = "created_at") -> Column:
    return _required(name, Time, "now()")


def _usage() -> list[Column]:
    return [
        _required("tokens", sa.BigInteger, "0"),
        _required("input_tokens", sa.BigInteger, "0"),
        _required("output_tokens", sa.BigInteger, "0"),
        sa.Column("cost", sa.Double, server_default=sa.text("0")),
        _required("estimated", sa.Boolean, "false"),
    ]


sa.Table(
    "companies",
    metadata,
    _serial(),
    _public_id(),
    _required("name"),
    # Encrypted. Header values enter content hashes through it, so it outlasts any encryption key.
    _required("digest_key", sa.LargeBinary),
    _now(),
)

sa.Table(
    "keys",
    metadata,
    _serial(),
    _public_id(),
    _of("company_id", "companies", index=True),
    _required("name"),
    _required("digest", sa.LargeBinary, unique=True),
    _required("scopes", ARRAY(sa.Text)),
    _now(),
    _optional("expires_at", Time),
    _optional("revoked_at", Time),
)

sa.Table(
    "secrets",
    metadata,
    _of("company_id", "companies", primary_key=True),
    _required("name", primary_key=True),
    _required("value", sa.LargeBinary),
    _required("origin"),
    _now("updated_at"),
    _optional("revoked_at", Time),
)

sa.Table(
    "audit",
    metadata,
    _serial(),
    _of("company_id", "companies"),
    _required("actor"),
    _optional("key_id"),
    _required("action"),
    _required("subject"),
    _required("facts", JSONB),
    _now(),
    sa.Index(None, "company_id", "id"),
)

sa.Table(
    "agents",
    metadata,
    _serial(),
    _of("company_id", "companies"),
    _required("name"),
    _optional("display_name"),
    _required("log_level", sa.Text, "'info'"),
    sa.Column("draft_id", sa.BigInteger, sa.ForeignKey("snapshots.id", use_alter=True)),
    sa.Column("live_id", sa.BigInteger, sa.ForeignKey("releases.id", use_alter=True)),
    # The run of the latest `check` that published, so that an earlier one cannot land over it.
    _required("published_check", sa.BigInteger, "0"),
    _now(),
    sa.UniqueConstraint("company_id", "name"),
)

sa.Table(
    "snapshots",
    metadata,
    _serial(),
    _of("agent_id", "agents"),
    _required("content_hash"),
    _required("format", sa.SmallInteger),
    _required("agent_part", sa.LargeBinary),
    _required("suite_part", sa.LargeBinary),
    _optional("headers", sa.LargeBinary),
    _required("test_count", sa.Integer),
    _now(),
    _optional("drafted_at", Time),
    _optional("drafted_by"),
    sa.UniqueConstraint("agent_id", "content_hash"),
)

sa.Table(
    "gates",
    metadata,
    _of("snapshot_id", "snapshots", primary_key=True),
    _optional("passed_run"),
    _required("passed_order", sa.BigInteger, "0"),
    _optional("failed_run"),
    _required("failed_order", sa.BigInteger, "0"),
    _required("failed_runs", sa.Integer, "0"),
    _required("retried_runs", sa.Integer, "0"),
)

sa.Table(
    "releases",
    metadata,
    _serial(),
    _public_id(),
    _of("agent_id", "agents"),
    _of("snapshot_id", "snapshots", index=True),
    _required("number", sa.Integer),
    _required("gate"),
    _optional("run_id"),
    _optional("force_reason"),
    _required("published_by"),
    _required("failed_runs", sa.Integer),
    _required("retried_runs", sa.Integer),
    _required("tests_dropped", ARRAY(sa.Text)),
    _required("tests_changed", ARRAY(sa.Text)),
    _now(),
    _optional("rolled_back_at", Time),
    sa.UniqueConstraint("agent_id", "number"),
)

sa.Table(
    "runs",
    metadata,
    _serial(),
    _public_id(),
    _of("company_id", "companies"),
    _of("agent_id", "agents"),
    _of("snapshot_id", "snapshots", index=True),
    _required("options", JSONB),
    _required("counts_for_gate", sa.Boolean),
    _required("can_shut_gate", sa.Boolean),
    _optional("max_running", sa.Integer),
    _required("status", sa.Text, "'queued'"),
    _required("admitted", sa.Boolean),
    _required("queued", sa.Integer),
    _required("running", sa.Integer, "0"),
    _required("ended", JSONB, "'{}'"),
    _required("test_count", sa.Integer),
    _required("test_verdicts", JSONB, "'{}'"),
    _required("pass_all_k", JSONB, "'{}'"),
    _optional("cause"),
    _optional("reason"),
    *_usage(),
    _required("stored_bytes", sa.BigInteger, "0"),
    _optional("check_digest"),
    _optional("check_key"),
    _optional("delivered_at", Time),
    _required("started_by"),
    _now(),
    _optional("started_at", Time),
    _optional("leased_at", Time),
    _optional("finished_at", Time),
    sa.Index(None, "agent_id", "id"),
    sa.Index("runs_open_idx", "agent_id", postgresql_where=sa.text("finished_at IS NULL")),
    sa.Index(
        "runs_one_admitted_idx", "agent_id", unique=True, postgresql_where=sa.text("admitted AND finished_at IS NULL")
    ),
)

sa.Table(
    "trials",
    metadata,
    # See `trial_ids`: a run's trials are one range of this key, and so are a test's.
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    _required("arm", sa.BigInteger),
    _required("test_number", sa.Integer),
    _required("test_name"),
    _required("planned", sa.SmallInteger),
    _required("needed", sa.SmallInteger),
    _required("status", sa.Text, "'queued'"),
    _required("attempt", sa.Integer, "0"),
    _required("leases_lost", sa.SmallInteger, "0"),
    _optional("lease_until", Time),
    _optional("cause"),
    _optional("title"),
    _optional("reason"),
    *_usage(),
    _optional("seconds", sa.Double),
    _optional("record", sa.LargeBinary),
    sa.Index("trials_not_passed_idx", "status", "id", postgresql_where=sa.text("status <> 'passed'")),
)

sa.Table(
    "contacts",
    metadata,
    _of("company_id", "companies", primary_key=True),
    _required("id", primary_key=True),
    _optional("name"),
    _required("attributes", JSONB),
    _now(),
)

sa.Table(
    "lanes",
    metadata,
    _of("agent_id", "agents", primary_key=True),
    _required("contact_id", primary_key=True),
    _required("tickets", ARRAY(sa.BigInteger)),
    _required("held_until", Time),
    prefixes=["UNLOGGED"],
)

sa.Table(
    "conversations",
    metadata,
    _serial(),
    _public_id(),
    _required("company_id", sa.BigInteger),
    _of("agent_id", "agents"),
    _required("contact_id"),
    _required("channel"),
    _required("state", sa.LargeBinary),
    _required("paused", sa.Boolean),
    _required("ended", sa.Boolean),
    _required("turn_count", sa.Integer),
    _now(),
    _now("updated_at"),
    sa.ForeignKeyConstraint(["company_id", "contact_id"], ["contacts.company_id", "contacts.id"], ondelete="CASCADE"),
    sa.Index(None, "company_id", "contact_id"),
    sa.Index(None, "company_id", "id"),
    sa.Index(
        "conversations_one_open_idx",
        "agent_id",
        "contact_id",
        "channel",
        unique=True,
        postgresql_where=sa.text("NOT ended"),
    ),
)

sa.Table(
    "turns",
    metadata,
    _of("conversation_id", "conversations", primary_key=True),
    _required("number", sa.Integer, primary_key=True),
    _required("content_hash"),
    _optional("release", sa.Integer),
    # What the turn added to the model's history, whole. `record` is what people are shown.
    _required("messages", sa.LargeBinary),
    _required("record", sa.LargeBinary),
    _optional("user_text"),
    _required("agent_texts", ARRAY(sa.Text)),
    *_usage(),
    _now(),
)
