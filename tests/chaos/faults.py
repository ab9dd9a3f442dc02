"""The things that go wrong. Each is called while every worker holds trials, and starts more runs in the thick of it."""

import asyncio
import signal

from redis.asyncio import Redis

from tests.chaos.load import PATIENCE_SECONDS
from tests.support.client import eventually


async def _carry_on(load):
    load.model.going.set()
    await load.start_runs()


async def kill_a_worker(cluster, load):
    cluster.workers[0].signal(signal.SIGKILL)
    await cluster.workers[0].gone()
    await _carry_on(load)


async def pause_a_worker_past_its_lease(cluster, load):
    since = await cluster.db.fetchval("SELECT clock_timestamp()")
    cluster.workers[1].signal(signal.SIGSTOP)
    await _carry_on(load)
    # It wakes with answers in hand, for trials that are now another's.
    taken_over = "SELECT count(*) FROM witnessed WHERE status = 'running' AND attempt > 1 AND at > $1"
    await eventually(lambda: cluster.db.fetchval(taken_over, since), PATIENCE_SECONDS)
    cluster.workers[1].signal(signal.SIGCONT)


async def kill_an_api_between_commit_and_enqueue(cluster, load):
    api = cluster.apis[-1]
    cluster.relay.holding = True
    await load.start_runs(through=api)
    api.signal(signal.SIGKILL)
    await api.gone()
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
    await asyncio.gather(_carry_on(load), asyncio.to_thread(cluster.servers.start, "postgres"))
    await cluster.db.expire_connections()


async def restart_each_process_with_sigterm(cluster, load):
    for process in cluster.processes:
        process.signal(signal.SIGTERM)
        await _carry_on(load)
        await process.gone()
        process.start()
        await process.ready()


TAKE_LEASES = (kill_a_worker, pause_a_worker_past_its_lease)
KILL = (kill_a_worker, kill_an_api_between_commit_and_enqueue)
ALL = (
    pause_a_worker_past_its_lease,
    flush_and_kill_redis,
    crash_and_restart_postgres,
    kill_an_api_between_commit_and_enqueue,
    kill_a_worker,
    restart_each_process_with_sigterm,
)
