"""Probe runs. Each agent plays every test in turn, so a trial's position says which agent plays it."""

from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

from greenroom.core.jsons import JsonObject
from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql
from greenroom.store.runs.runs import PROBE_MARK, RUNS, StoredRun, run_from
from greenroom.verdicts.probes import Player
from greenroom.verdicts.status import Tally


@dataclass(frozen=True)
class Probe:
    """Kept among the run's options."""

    tests: int
    agents: list[Player]
    unexercised_tools: list[str]

    @classmethod
    def read(cls, stored: JsonObject) -> Self:
        return cls(stored["tests"], [Player(**each) for each in stored["agents"]], stored["unexercised_tools"])

    def as_json(self) -> JsonObject:
        return asdict(self)

    def player_of(self, trial: int) -> Player:
        return self.agents[trial_ids.position_of(trial) // self.tests]


async def probe_of(sql: Sql, run: int) -> Probe | None:
    stored = await sql.fetchval("SELECT options -> $2::text FROM runs WHERE id = $1", run, PROBE_MARK)
    return Probe.read(stored) if stored else None


async def list_probes(sql: Sql, agent: int, before: int, limit: int) -> list[StoredRun]:
    query = f"{RUNS} WHERE r.agent_id = $1 AND r.id < $2 AND r.options ? $4 ORDER BY r.id DESC LIMIT $3"
    return [run_from(row) for row in await sql.fetch(query, agent, before, limit, PROBE_MARK)]


class Played(NamedTuple):
    """One test against one agent, told by a trial that failed if any did."""

    tally: Tally
    name: str
    trial: int
    title: str | None
    reason: str | None


async def played(sql: Sql, run: int) -> list[Played]:
    rows = await sql.fetch(
        """SELECT DISTINCT ON (id >> 16) planned, needed, count(*) FILTER (WHERE status = 'passed') OVER test,
                  count(*) FILTER (WHERE status = 'failed') OVER test, test_name, id, title, reason
           FROM trials WHERE id BETWEEN $1 AND $2 WINDOW test AS (PARTITION BY id >> 16)
           ORDER BY id >> 16, status <> 'failed', status = 'passed', id""",
        *trial_ids.span_of(run),
    )
    return [Played(Tally(*row[:4]), *row[4:]) for row in rows]
