"""`SharedLoad` loads once for many tasks, and wakes them together."""

import asyncio

from greenroom.core.concurrency import SharedLoad


async def test_one_task_loads_and_the_others_go_on_in_the_same_round_of_the_loop():
    shared, loaded, may_end = SharedLoad(), [], asyncio.Event()

    async def load():
        await may_end.wait()
        loaded.append("suite")

    trials = [asyncio.create_task(shared.run(load, unless=lambda: loaded)) for _ in range(200)]
    await asyncio.sleep(0)
    may_end.set()
    for _ in range(3):
        await asyncio.sleep(0)

    assert all(trial.done() for trial in trials)
    assert loaded == ["suite"]


async def test_the_next_task_loads_when_one_fails_or_is_cancelled():
    shared, loaded, tries = SharedLoad(), [], []

    async def load():
        tries.append(asyncio.current_task())
        await asyncio.sleep(0)
        if len(tries) == 1:
            raise ConnectionError
        if len(tries) == 2:
            asyncio.current_task().cancel()
            await asyncio.sleep(60)
        loaded.append("suite")

    outcomes = await asyncio.gather(
        *(shared.run(load, unless=lambda: loaded) for _ in range(5)), return_exceptions=True
    )

    assert [type(each) for each in outcomes[:2]] == [ConnectionError, asyncio.CancelledError]
    assert (outcomes[2:], len(tries), loaded) == ([None] * 3, 3, ["suite"])
