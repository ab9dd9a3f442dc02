"""Calls to a provider slow down and retry as its answers ask."""

import asyncio
import time
from email.utils import formatdate

import pytest

from greenroom.outbound import rate_limiter
from greenroom.outbound.egress import HttpResponse
from greenroom.outbound.failures import from_response
from tests.outbound.model_calls import ask, fault_of
from tests.support.providers import Raw, Reply, never_answer


def gated():
    """An answer that is held back until the gate is set."""
    gate = asyncio.Event()

    async def answer(_):
        await gate.wait()
        return Reply("Hello")

    return gate, answer


@pytest.mark.parametrize(
    ("header", "body", "seconds"),
    [
        ("2", b"", 2),
        ("0.5", b"", 0.5),
        ("Wed, 21 Oct 2015 07:28:00 GMT", b"", 0),
        ("Wed, 21 Oct 99999999999 07:28:00 GMT", b"", 0),
        ("-1", b"", 0),
        ("nan", b"", 0),
        ("", b'{"error": {"message": "You exceeded your current quota", "details": [{"retryDelay": "7s"}]}}', 7),
    ],
)
def test_retry_after_is_read_in_each_form(header, body, seconds):
    failure = from_response(HttpResponse(429, {"Retry-After": header}, body))
    assert (failure.kind, failure.retry_after) == ("rate_limit", seconds)


def test_retry_after_can_be_a_date():
    failure = from_response(HttpResponse(429, {"Retry-After": formatdate(time.time() + 1000, usegmt=True)}, b""))
    assert 900 < failure.retry_after <= 1000


async def test_retry_after_holds_back_every_call_on_the_key_and_is_not_their_time(server, open_model):
    times = []

    def answer(_):
        times.append(time.monotonic())
        return Raw(429, headers={"Retry-After": "0.6"}) if len(times) == 1 else Reply("Hello")

    server.answers = [answer]
    model = open_model(max_concurrency=1)
    completions = await asyncio.gather(ask(model, seconds=0.5), ask(model, seconds=0.5))
    assert min(times[1:]) - times[0] >= 0.59
    assert all(completion.seconds < 0.5 for completion in completions)


async def test_a_retry_after_beyond_all_patience_is_lasting(server, open_model):
    server.answers = [Raw(429, {"error": {"message": "Slow down"}}, {"Retry-After": "3600"})]
    fault = await fault_of(open_model())
    assert (fault.cause, fault.lasting, len(server.received)) == ("provider", True, 1)
    assert "429: Slow down" in fault.detail


async def test_rate_limits_are_waited_out_for_longer_than_errors(server, open_model):
    server.answers = [Raw(429)] * (rate_limiter.RETRIES + 3) + [Reply("At last")]
    assert (await ask(open_model())).text == "At last"


async def test_endless_rate_limits_end_every_waiting_call(server, open_model, monkeypatch):
    monkeypatch.setattr(rate_limiter, "PATIENCE_SECONDS", 0.2)
    server.answers = [Raw(429)]
    model = open_model()
    faults = await asyncio.gather(*(fault_of(model) for _ in range(50)))
    assert {fault.cause for fault in faults} == {"provider"}


async def test_a_server_that_is_down_is_not_retried_by_every_call_until_it_heals(server, open_model, monkeypatch):
    monkeypatch.setattr(rate_limiter, "DOWN_AFTER_SECONDS", 0)
    server.answers = [Raw(500)]
    for _ in range(30):
        await fault_of(open_model())
    assert len(server.received) == rate_limiter.DOWN_AFTER_FAILURES + 26
    server.answers = [Reply("Healed"), Raw(500), Reply("Retried")]
    assert [(await ask(open_model())).text for _ in range(2)] == ["Healed", "Retried"]


async def test_calls_adapt_to_a_server_that_takes_few_at_once(server, open_model):
    busy = 0

    async def five_at_once(_):
        nonlocal busy
        if busy == 5:
            return Raw(429)
        busy += 1
        await asyncio.sleep(0.01)
        busy -= 1
        return Reply("Hello")

    async def caller():
        model = open_model()
        return [(await ask(model)).text for _ in range(5)]

    server.answers = [five_at_once]
    assert await asyncio.gather(*(caller() for _ in range(50))) == [["Hello"] * 5] * 50
    assert len(server.received) < 250 * 1.6


async def test_the_limit_falls_for_one_key_of_one_company_and_then_grows_back(server, open_model):
    async def at_once(count, **who):
        gate, answer = gated()
        server.answers = [answer]
        async with asyncio.TaskGroup() as tasks:
            for _ in range(count):
                tasks.create_task(ask(open_model(**who)))
            await server.until(lambda: server.in_flight == count)
            gate.set()

    server.answers = [Raw(429), Reply("Hello")]
    await ask(open_model())
    await asyncio.gather(ask(open_model()), ask(open_model()))
    assert server.peak == 1

    await at_once(20, company=2)
    await at_once(20, key="another key")
    for _ in range(40):
        await ask(open_model())
    await at_once(20)


async def test_max_concurrency_holds_across_clients(server, open_model):
    gate, answer = gated()
    server.answers = [answer]
    async with asyncio.TaskGroup() as tasks:
        for _ in range(12):
            tasks.create_task(ask(open_model(max_concurrency=3)))
        await server.until(lambda: server.in_flight >= 3)
        await fault_of(open_model(company=2), seconds=0.1)
        held = len(server.received) - 1
        gate.set()
    assert (held, len(server.received)) == (3, 13)


@pytest.mark.parametrize("fields", [{"max_concurrency": 1}, {}])
async def test_cancelled_calls_give_their_slots_back(server, open_model, fields):
    model = open_model(**fields)
    server.answers = [Raw(429), Reply("Hello"), never_answer]
    await ask(model)
    async with asyncio.TaskGroup() as tasks:
        calls = [tasks.create_task(ask(model)) for _ in range(5)]
        await server.until(lambda: server.in_flight)
        for call in calls:
            call.cancel()
    server.answers = [Reply("Free")]
    async with asyncio.timeout(20):
        assert (await ask(model)).text == "Free"
    assert len(server.received) == 4
