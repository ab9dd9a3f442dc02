"""How well runs use a rate-limited provider, and how soon they start and stop. `python -m benchmarks.capacity`."""

import asyncio
from statistics import median
from time import perf_counter

from greenroom.dev.launch import running_stack
from tests.support.client import Company
from tests.support.providers import ProviderServer, Raw, Reply, never_answer

TRIALS, CALLS_AT_ONCE, CALL_SECONDS = 2000, 20, 0.2
REPEAT = 20
ROUNDS = 5


def suite(provider, trials):
    test = {"turns": [{"user": "Hi", "expect": {"reply_match": ["Hi"]}}], "repeat": min(trials, REPEAT)}
    tests = [{"name": f"test {n}", **test} for n in range(trials // test["repeat"])]
    return {"model": provider.model(), "tests": tests}


def spread(seconds):
    return f"median {median(seconds) * 1000:,.0f} ms, most {max(seconds) * 1000:,.0f} ms"


async def rate_limited(stack):
    room = asyncio.Semaphore(CALLS_AT_ONCE)

    async def answer(_):
        if room.locked():
            return Raw(429, {"error": {"message": "Too many requests"}})
        async with room:
            await asyncio.sleep(CALL_SECONDS)
        return Reply("Hi")

    async with Company.created_on(stack) as company, ProviderServer(answer) as provider:
        await company.save(suite(provider, TRIALS))
        began = perf_counter()
        run = await company.run()
        used = TRIALS * CALL_SECONDS / CALLS_AT_ONCE / (perf_counter() - began)
    refused = len(provider.received) - TRIALS
    return f"{run['trials']['passed']:,} of {TRIALS:,} passed at {used:.0%} of capacity, {refused:,} calls refused"


async def small_run_beside_slow_ones(stack):
    async with (
        Company.created_on(stack) as large,
        Company.created_on(stack) as small,
        ProviderServer(never_answer) as slow,
        ProviderServer(Reply("Hi")) as quick,
    ):
        await large.save(suite(slow, 10_000))
        await small.save(suite(quick, 1))
        crowd = await large.start()
        await slow.until(lambda: slow.in_flight >= 224 * len(stack.pids.workers))
        taken = []
        for _ in range(ROUNDS):
            quick.received.clear()
            began = perf_counter()
            run = await small.start()
            await quick.until(lambda: quick.received)
            taken.append(perf_counter() - began)
            assert (await small.finished(run))["status"] == "passed"
        await large.call(f"POST /v1/runs/{crowd['id']}/cancel")
        await slow.until(lambda: not slow.in_flight)
    return spread(taken)


async def cancelling(stack, trials):
    """Until the cancel is answered and the provider's last connection is closed."""
    async with Company.created_on(stack) as company, ProviderServer(never_answer) as provider:
        await company.save(suite(provider, trials))
        taken = []
        for _ in range(ROUNDS):
            run = await company.start()
            await provider.until(lambda: provider.in_flight >= min(trials, 224 * len(stack.pids.workers)))
            began = perf_counter()
            assert (await company.call(f"POST /v1/runs/{run['id']}/cancel"))["status"] == "cancelled"
            await provider.until(lambda: not provider.in_flight)
            taken.append(perf_counter() - began)
    return spread(taken)


async def measure(stack):
    print("  Rate-limited provider:", await rate_limited(stack), flush=True)
    print("  First call beside 10,000 slow trials:", await small_run_beside_slow_ones(stack), flush=True)
    for trials in (100, 200_000):
        print(f"  Cancelling {trials:,} trials:", await cancelling(stack, trials), flush=True)


if __name__ == "__main__":
    for workers in (1, 3):
        print(f"Workers: {workers}", flush=True)
        with running_stack(workers=workers) as running:
            asyncio.run(measure(running))
