"""The faults to inject. Each is called while every worker holds trials, and starts more runs during the fault.

One that waits for its moment returns when that was.
"""

import asyncio
import signal

from redis.asyncio import Redis

from tests.chaos.load import PATIENCE_SECONDS
from tests.support.client import eventually

_TAKEN_OVER = "SELECT count(*) FROM trials WHERE test_name = ANY ($1) AND leases_lost > 0"
_LOCKING_A_RUN = """SELECT count(*) FROM pg_stat_activity JOIN runs ON runs.xmax = backend_xid
                    WHERE state = 'idle in transaction' AND state_change <= now() - make_interval(secs => $1)"""
_JUDGED = "SELECT count(*) FROM trials WHERE test_name = ANY ($1) AND status NOT IN ('queued', 'running')"


async def until_every_worker_is_mid_call(cluster, load):
    """More trials have called the model than the other workers have room for. Returns how many."""

    async def in_flight():
        count = len(await cluster.running() & load.model.heard)
        return count > cluster.slots * (len(cluster.workers) - 1) and count

    return await eventually(in_flight, PATIENCE_SECONDS)


async def get_busy(cluster, load):
    """Starts runs, and leaves the model answering nothing until it is set going."""
    load.model.going.clear()
    await load.start_runs()
    return await until_every_worker_is_mid_call(cluster, load)


async def _carry_on(load):
    load.model.going.set()
    await load.start_runs()


async def kill_a_worker(cluster, load):
    cluster.workers[0].signal(signal.SIGKILL)
    await cluster.workers[0].wait_until_ended()
    await _carry_on(load)


async def pause_a_worker_past_its_lease(cluster, load):
    """It wakes with answers in hand, for trials that another worker is still playing."""
    db, model, worker = cluster.db, load.model, cluster.workers[1]
    model.repeated.clear()
    model.repeating.clear()
    worker.signal(signal.SIGSTOP)
    await _carry_on(load)

    async def only_replays_are_left():
        left = await cluster.running()
        return left <= model.repeated and await db.fetchval(_TAKEN_OVER, left) and left

    replaying = await eventually(only_replays_are_left, PATIENCE_SECONDS)
    worker.signal(signal.SIGCONT)
    await worker.ready()
    await asyncio.sleep(1)  # Nothing should happen, so there is no condition to wait for.
    stale = await db.fetchval(_JUDGED, replaying)
    assert not stale, f"{stale} verdicts were taken from a worker whose lease had lapsed."
    model.repeating.set()


async def pause_a_worker_that_has_a_run_locked(cluster, load):
    """The worst moment for a pause, since the other workers need that lock too."""
    db, worker = cluster.db, cluster.workers[2]

    async def caught():
        if not await db.fetchval("SELECT count(*) FROM trials WHERE status = 'queued'"):
            await load.start_runs()
        worker.signal(signal.SIGSTOP)
        for seconds in (0, 0.3):  # A worker that is awake does not stay in one transaction.
            await asyncio.sleep(seconds)
            if not await db.fetchval(_LOCKING_A_RUN, seconds):
                return worker.signal(signal.SIGCONT)
        return True

    await eventually(caught, PATIENCE_SECONDS)
    paused = await db.fetchval("SELECT clock_timestamp() - interval '0.3 s'")
    await _carry_on(load)
    for accepted in load.accepted:
        await load.finished(accepted)
    worker.signal(signal.SIGCONT)
    return paused


async def kill_an_api_between_commit_and_enqueue(cluster, load):
    api = cluster.apis[-1]
    cluster.relay.holding = True
    await load.start_runs(through=api)
    api.signal(signal.SIGKILL)
    await api.wait_until_ended()
    cluster.relay.holding = False
    load.model.going.set()


async def flush_and_kill_redis(cluster, load):
    async with Redis.from_url(cluster.servers.redis_url) as redis:
        await redis.flushall()
    await asyncio.to_thread(cluster.servers.crash, "redis")
    await _carry_on(load)
    await load.finished(load.accepted[-1])
    await asyncio.to_thread(cluster.servers.start, "redis")


async def crash_and_restart_postgres(cluster, load):
    await asyncio.to_thread(cluster.servers.crash, "postgres")

    async def restart_once_every_lease_has_lapsed():
        await asyncio.sleep(cluster.lease_seconds)
        await asyncio.to_thread(cluster.servers.start, "postgres")

    await asyncio.gather(_carry_on(load), restart_once_every_lease_has_lapsed())
    await cluster.db.expire_connections()


async def restart_each_process_with_sigterm(cluster, load):
    for process in cluster.processes:
        await get_busy(cluster, load)
        process.signal(signal.SIGTERM)
        await _carry_on(load)
        await process.wait_until_ended()
        assert process.child.exit_description in ("exited with status 0", "was ended by signal 15"), (
            process.child.exit_description
        )
        process.start()
        await process.ready()


TAKE_LEASES = (kill_a_worker, pause_a_worker_past_its_lease, pause_a_worker_that_has_a_run_locked)
KILL = (kill_a_worker, kill_an_api_between_commit_and_enqueue)
ALL = (
    pause_a_worker_past_its_lease,
    pause_a_worker_that_has_a_run_locked,
    flush_and_kill_redis,
    crash_and_restart_postgres,
    kill_an_api_between_commit_and_enqueue,
    kill_a_worker,
    restart_each_process_with_sigterm,
)
