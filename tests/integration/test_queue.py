"""The queue on a real database, with the test in the workers' place."""

import asyncio

import pytest
from cryptography.fernet import Fernet

from greenroom.core.reading import Parsed
from greenroom.core.usage import Usage
from greenroom.migrations.upgrade import upgrade
from greenroom.operations import access, drafts, keys, results, runs
from greenroom.operations.planning import RunRequest
from greenroom.operations.progress import MOST_LOST_LEASES, changing
from greenroom.operations.services import open_services
from greenroom.operations.settings import Settings
from greenroom.sandbox.trial import Trial
from greenroom.store import gates, queue
from greenroom.worker.leasing import Worker
from tests.support.echo import Echo, saying

LAPSED, LONG = -1, 600


@pytest.fixture(scope="module")
def settings(databases):
    url = databases.new_database()
    upgrade(url)
    return Settings(database_url=url, redis_url=databases.redis_url, encryption_key=Fernet.generate_key().decode())


class Queued:
    def __init__(self, caller, run):
        self.caller, self.run, self.db = caller, run, caller.services.db

    async def lease(self, most=1, seconds=LONG):
        return await queue.lease(self.db, self.run.id, most, seconds)

    async def report(self, leases, status):
        async with changing(self.caller.services, self.run.id) as change:
            usage = Usage(10, 5, 5, 0.0, False)
            await change.end_trials([queue.Ending(lease, status, None, None, None, usage, 0, None) for lease in leases])

    async def reclaim(self):
        async with changing(self.caller.services, self.run.id) as change:
            await change.reclaim()

    async def shown(self, wait=0):
        return await results.get_run(self.caller, self.run.public_id, wait)


@pytest.fixture
async def start(settings, provider):
    async with open_services(settings) as services:
        created = await keys.create_company(services, keys.NewCompany(name="Acme"))
        caller = await access.authenticate(services, created.api_key)

        async def started(*tests, **model):
            await drafts.save_draft(caller, "support", Parsed.of(Echo(provider).agent(*tests, **model)))
            run = await runs.start_run(caller, "support", RunRequest())
            return Queued(caller, await results.find_run(caller, services.db, run.id))

        yield started


async def test_a_worker_that_wakes_after_losing_its_lease_changes_no_verdict(start):
    queued = await start("a")
    stale = await queued.lease(seconds=LAPSED)
    assert queued.run.id in await queue.runs_with_lapsed_leases(queued.db)
    await queued.reclaim()
    await queued.report(stale, "passed")
    current = await queued.lease()
    assert await queue.renew(queued.db, stale, LONG) == set()
    assert await queue.requeue(queued.db, stale) == 0
    await queued.report(stale, "passed")
    await queued.report(current, "failed")
    run = await queued.shown()
    assert (run.status, run.trials.total, run.usage.tokens) == ("failed", 1, 30)


async def test_a_lease_that_is_renewed_is_not_taken_back(start):
    queued = await start("a", "b")
    kept, lost = await queued.lease(2, LAPSED)
    await queue.renew(queued.db, [kept], LONG)
    await queued.reclaim()
    assert [(lease.trial, lease.attempt) for lease in await queued.lease(2)] == [(lost.trial, 2)]


async def test_a_trial_that_keeps_losing_its_worker_ends_without_a_verdict(start):
    queued = await start("a")
    for _ in range(MOST_LOST_LEASES):
        assert await queued.lease(seconds=LAPSED)
        await queued.reclaim()
    run = await queued.shown()
    assert (run.status, run.cause) == ("could_not_run", "platform")


async def test_a_pass_that_arrives_after_a_cancel_opens_nothing(start):
    queued = await start("a")
    leases = await queued.lease()
    await runs.cancel_run(queued.caller, queued.run.public_id)
    await queued.report(leases, "passed")
    assert (await queued.shown()).status == "cancelled"
    assert (await gates.gate_record(queued.db, queued.run.snapshot)).passed is None


async def test_workers_at_once_play_each_trial_once_and_keep_to_the_cap(start):
    queued = await start(*(saying(f"t{n}", repeat=5) for n in range(20)), max_concurrency=12)
    played = []

    async def work():
        while (run := await queued.shown()).finished_at is None:
            assert run.trials.running <= 12
            if leases := await queued.lease(5):
                played.extend(lease.trial for lease in leases)
                await queue.renew(queued.db, leases, 2 * LONG)
                await queued.report(leases, "passed")

    async with asyncio.timeout(30):
        await asyncio.gather(*(work() for _ in range(6)))
    assert len(played) == len(set(played)) == (await queued.shown()).trials.passed == 100


async def test_a_trial_that_breaks_as_a_lost_connection_would_still_ends(start, monkeypatch):
    async def broken(_):
        raise OSError("Too many open files")

    monkeypatch.setattr(Trial, "play", broken)
    queued, stop = await start("a"), asyncio.Event()
    working = asyncio.create_task(Worker(queued.caller.services).work(stop))
    run = await queued.shown(wait=20)
    stop.set()
    await working
    assert (run.status, run.cause) == ("could_not_run", "platform")
