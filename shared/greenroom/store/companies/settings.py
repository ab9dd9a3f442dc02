"""A company's settings. Only those that it has changed are stored."""

from dataclasses import dataclass, field

from greenroom.core.jsons import JsonObject
from greenroom.store.base.database import Sql

CONVERSATION_DAYS = 90


@dataclass(frozen=True)
class CompanySettings:
    default_model: JsonObject | None = None
    """A document's `model`, validated when it was set."""
    replies_enabled: bool = True
    muted_channels: list[str] = field(default_factory=list)
    conversation_days: int = CONVERSATION_DAYS

    def why_ignored(self, channel: str) -> str | None:
        """Why messages on this channel get no answer, if they get none."""
        if not self.replies_enabled:
            return "The company's replies are off (`replies_enabled` in /v1/settings)."
        if channel in self.muted_channels:
            return f"The channel `{channel}` is muted (`muted_channels` in /v1/settings)."
        return None


CHANGED = "coalesce((SELECT changed FROM company_settings WHERE company_id = $1), '{}')"


async def settings_of(sql: Sql, company: int) -> CompanySettings:
    return CompanySettings(**await sql.fetchval(f"SELECT {CHANGED}", company))


async def change(sql: Sql, company: int, changed: JsonObject) -> CompanySettings:
    query = """INSERT INTO company_settings AS s VALUES ($1, $2)
               ON CONFLICT (company_id) DO UPDATE SET changed = s.changed || $2 RETURNING changed"""
    return CompanySettings(**await sql.fetchval(query, company, changed))
