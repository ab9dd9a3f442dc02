"""Putting a cluster through faults, one after another, and checking what came of every accepted run."""

from collections import Counter
from dataclasses import dataclass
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
TAKEN_OVER = """SELECT count(*), date_part('epoch', max(again) - $1) FROM (
                    SELECT min(at) AS again FROM witnessed WHERE status = 'running' AND lost > 0 AND at > $1
                    GROUP BY trial
                ) each"""
RUNS = "SELECT count(*) FROM runs"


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
    lease_seconds: float


@dataclass(frozen=True)
class Figures:
    fault: object
    runs: int
    trials: int
    in_flight: int
    taken_over: int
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
        counts = {name: run[counted][name] for name in ("total", "passed", "failed", "pending")}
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
    runs_before = await db.fetchval(RUNS)
    in_flight = await faults.get_busy(cluster, load)
    if form.verdicts_first:
        load.model.going.set()
        enough = await db.fetchval(ENDED) + form.verdicts_first
        await eventually(lambda: db.fetchval(f"SELECT ({ENDED}) >= $1", enough), PATIENCE_SECONDS)
        in_flight = await faults.until_every_worker_is_mid_call(cluster, load)

    began, since = monotonic(), await db.fetchval("SELECT clock_timestamp()")
    since = await fault(cluster, load) or since
    wrong = [f"{run.id} {what}" for run in load.accepted async for what in _wrong_with(cluster, load, run)]
    taken_over, running_again = await db.fetchrow(TAKEN_OVER, since)
    if fault in faults.TAKE_LEASES and not taken_over:
        wrong.append("The worker held no trial, so nothing was shown.")
    if (ended := sum(not process.child.running for process in living)) != (fault in faults.KILL):
        wrong.append(f"{ended} processes ended.")
    runs = len(load.accepted)
    if (made := await db.fetchval(RUNS) - runs_before) != runs:
        wrong.append(f"{runs} runs were accepted, but {made} were made.")
    return Figures(fault, runs, runs * form.tests, in_flight, taken_over, running_again, monotonic() - began, wrong)


async def run_faults(folder, form):
    """Yields the figures of each fault."""
    model = SlowEcho(form.model_seconds)
    async with (
        ProviderServer(model) as provider,
        running_cluster(folder, form.slots, form.lease_seconds) as cluster,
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
