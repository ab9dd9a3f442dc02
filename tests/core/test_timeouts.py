"""`Timeout` behaves as `asyncio.timeout` does, though its blocks share one timer."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from greenroom.core.timeouts import Timeout


async def _outcome(seconds, wait):
    try:
        with Timeout(seconds):
            await wait()
    except TimeoutError:
        return "timed out"
    return "finished"


async def test_each_block_ends_at_its_own_deadline_in_whatever_order_they_began():
    loop, ended = asyncio.get_running_loop(), []

    async def wait_forever(seconds):
        deadline = loop.time() + seconds
        assert await _outcome(seconds, asyncio.Event().wait) == "timed out"
        ended.append((deadline, loop.time()))

    patient = asyncio.create_task(_outcome(3600, (may_finish := asyncio.Event()).wait))
    await asyncio.sleep(0)
    await asyncio.gather(*(wait_forever(n / 500) for n in random.Random(7).sample(range(60), 60)))
    may_finish.set()

    assert await patient == "finished"
    assert all(at > deadline - 0.002 for deadline, at in ended)


async def test_a_block_that_has_ended_cancels_nothing_later_and_leaves_the_timer_to_the_next():
    assert await _outcome(0.01, lambda: asyncio.sleep(0)) == "finished"
    assert await _outcome(0.05, asyncio.Event().wait) == "timed out"
    await asyncio.sleep(0.02)
    assert asyncio.current_task().cancelling() == 0


@pytest.mark.parametrize(("outer", "inner", "seen"), [(0.01, 60, []), (60, 0.01, ["timed out"]), (0, 0, [])])
async def test_only_the_block_whose_time_is_up_raises_and_the_outer_wins_a_tie(outer, inner, seen):
    inner_outcomes = []

    async def run_inner():
        inner_outcomes.append(await _outcome(inner, asyncio.Event().wait))

    assert await _outcome(outer, run_inner) == ("finished" if seen else "timed out")
    assert inner_outcomes == seen


@pytest.mark.parametrize("seconds", [0, 60])
async def test_a_task_that_someone_else_cancels_stays_cancelled(seconds):
    async def cancelled_too():
        try:
            await asyncio.sleep(0.01 if seconds else 60)
        finally:
            asyncio.current_task().cancel()
        await asyncio.sleep(60)

    task = asyncio.create_task(_outcome(seconds, cancelled_too))
    await asyncio.wait([task])
    assert task.cancelled()


def test_each_event_loop_has_its_own_timer():
    def run(_):
        return [asyncio.run(_outcome(0.01, asyncio.Event().wait)) for _ in range(2)]

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(run, range(3))) == [["timed out"] * 2] * 3
