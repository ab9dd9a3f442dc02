"""Putting a cluster through faults, one after another, and checking what came of every accepted run."""

from collections import Counter
from dataclasses import dataclass, field
from time import monotonic

from tests.chaos import faults
from tests.chaos.cluster import running_cluster
from tests.chaos.load import PATIENCE_SECONDS, Load, SlowEcho
from tests.support.client import Company, eventually
from tests.support.providers import ProviderServer

COMPANIES = 4

TRIALS = """SELECT test_name, t.status, t.reason, coalesce(written, 0) AS written
            FROM runs r JOIN trials t ON t.id >> 32 = r.id LEFT JOIN (
                SELECT trial, count(*) AS written FROM witnessed WHERE status NOT IN ('queued', 'running') GROUP BY 1
            ) verdicts ON trial = t.id WHERE r.public_id = $1"""
ENDED = "SELECT count(*) FROM trials WHERE status NOT IN ('queued', 'running')"
REPLAYED = """SELECT count(DISTINCT trial), date_part('epoch', max(at) - $1)
              FROM witnessed WHERE status = 'running' AND attempt > 1 AND at > $1"""


@dataclass(frozen=True)
class Form:
    faults: tuple
    slots: int
    tests: int
    """In each run."""
    model_seconds: float
    verdicts_first: int
    """How many trials end before the fault. With none, it finds every worker waiting on the model."""
    heals: bool
    """Whether a killed process is replaced before the next fault."""
    settings: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Figures:
    fault: object
    runs: int
    trials: int
    replayed: int
    running_again_seconds: float | None
    seconds: float
    wrong: list[str]


async def _wrong_with(cluster, load, accepted):
    try:
        run = await load.finished(accepted)
    except TimeoutError:
        yield "never ended"
        return
    due = Counter(accepted.verdicts.values())
    if run["status"] != ("failed" if due["failed"] else "passed"):
        yield f"ended as {run['status']}: {run['reason']}"
    for counted in ("tests", "trials"):
        counts = {name: run[counted][name] for name in ("total", "passed", "failed", "queued", "running")}
        if Counter(counts) != due + Counter(total=due.total()):
            yield f"counts its {counted} as {run[counted]}"
    trials = await cluster.db.fetch(TRIALS, accepted.id)
    if sorted(trial["test_name"] for trial in trials) != sorted(accepted.verdicts):
        yield "does not have one trial for each test"
    for name, status, reason, written in trials:
        if status != accepted.verdicts[name] or written != 1:
            yield f"`{name}` was given {written} verdicts, and is {status}: {reason}"


async def _endure(cluster, load, form, fault):
    db, living = cluster.db, [process for process in cluster.processes if process.child.running]
    load.accepted.clear()
    load.model.going.clear()
    await load.start_runs()
    all_but_one_worker_full = form.slots * (len(cluster.workers) - 1)
    every_worker_busy = "SELECT count(*) > $1 FROM trials WHERE status = 'running'"
    await eventually(lambda: db.fetchval(every_worker_busy, all_but_one_worker_full), PATIENCE_SECONDS)
    if form.verdicts_first:
        load.model.going.set()
        enough = await db.fetchval(ENDED) + form.verdicts_first
        await eventually(lambda: db.fetchval(f"SELECT ({ENDED}) >= $1", enough), PATIENCE_SECONDS)

    began, since = monotonic(), await db.fetchval("SELECT clock_timestamp()")
    await fault(cluster, load)
    wrong = [f"{run.id} {what}" for run in load.accepted async for what in _wrong_with(cluster, load, run)]
    replayed, running_again = await db.fetchrow(REPLAYED, since)
    if fault in faults.TAKE_LEASES and not replayed:
        wrong.append("The worker held no trial, so nothing was shown.")
    if (ended := sum(not process.child.running for process in living)) != (fault in faults.KILL):
        wrong.append(f"{ended} processes ended.")
    runs = len(load.accepted)
    return Figures(fault, runs, runs * form.tests, replayed, running_again, monotonic() - began, wrong)


async def ordeal(folder, form):
    """Yields the figures of each fault."""
    model = SlowEcho(form.model_seconds)
    async with (
        ProviderServer(model) as provider,
        running_cluster(folder, worker_slots=form.slots, **form.settings) as cluster,
    ):
        keys = []
        for _ in range(COMPANIES):
            async with Company.created_on(cluster.apis[0]) as company:
                keys.append(company.key)
        load = Load(cluster.apis, keys, provider, model, form.tests)
        for fault in form.faults:
            if form.heals:
                await cluster.heal()
            yield await _endure(cluster, load, form, fault)
