"""An agent plays one run at a time, and a retry plays only unjudged trials."""

import asyncio

from tests.support.echo import Echo, echo_test
from tests.support.providers import Raw, Reply, never_answer

REFUSED = Raw(401, {"error": "Incorrect API key"})


async def retried(company, run):
    return await company.finished(await company.call(f"POST /v1/runs/{run['id']}/retry", status=202))


async def test_of_fifty_starts_one_wins_and_a_retry_needs_the_same_slot(company, provider):
    await company.save(Echo(provider).agent("a"))
    provider.answers = [never_answer]
    answers = await asyncio.gather(*(company.send("POST /v1/agents/support/runs") for _ in range(50)))
    assert sorted(answer.status_code for answer in answers) == [202] + [409] * 49
    won = next(answer.json() for answer in answers if answer.is_success)
    await company.call(f"POST /v1/runs/{won['id']}/cancel")
    other = await company.start()
    assert (await company.call(f"POST /v1/runs/{won['id']}/retry", status=409))["run_id"] == other["id"]
    await company.call(f"POST /v1/runs/{other['id']}/cancel")


async def test_a_retry_plays_only_unjudged_trials_and_keeps_failures(company, provider):
    document = Echo(provider).agent("a", "b", "c", max_concurrency=1)
    provider.answers = [Reply("wrong"), REFUSED, Reply("b"), Reply("c")]
    run = await retried(company, await company.run(document))
    assert (run["status"], run["trials"]["passed"], run["usage"]["tokens"]) == ("failed", 2, 45)
    assert len(provider.received) == 4
    assert (await company.call(f"POST /v1/runs/{run['id']}/retry", status=409))["code"] == "nothing_to_retry"


async def test_a_retry_cannot_open_a_gate_that_a_later_failure_shut(company, provider):
    document = Echo(provider).agent("a")
    provider.answers = [REFUSED, Reply("wrong"), Reply("a")]
    first = await company.run(document)
    assert (await company.run())["status"] == "failed"
    assert (await retried(company, first))["status"] == "passed"
    await company.publish(status=409)


async def test_a_failure_in_a_retry_shuts_a_gate_that_a_later_pass_opened(company, provider):
    document = Echo(provider).agent("a")
    provider.answers = [REFUSED, Reply("a"), Reply("wrong")]
    first = await company.run(document)
    assert (await company.run())["status"] == "passed"
    assert (await retried(company, first))["status"] == "failed"
    await company.publish(status=409)
    provider.answers = [Reply("a")]
    assert (await company.run())["trials"]["passed"] == 5
    await company.publish()


async def test_retries_cannot_wear_down_a_repeated_test_that_fails(company, provider):
    document = Echo(provider).agent(echo_test("a", repeat=3, min_pass_rate=0.6), max_concurrency=1)
    provider.answers = [Reply("wrong"), REFUSED, Reply("wrong"), REFUSED, Reply("a")]
    run = await company.run(document)
    assert run["status"] == "could_not_run"
    for _ in range(2):
        assert (run := await retried(company, run))["status"] == "failed"
    assert (run["trials"]["passed"], run["trials"]["failed"]) == (1, 2)
    await company.publish(status=409)


async def test_a_retry_opens_the_gate_only_for_a_full_run(company, provider):
    document = Echo(provider).agent("a", echo_test("a", name="b"), max_concurrency=1)
    provider.answers = [REFUSED, Reply("a"), REFUSED, Reply("a")]
    assert (await retried(company, await company.run(document, only=["a"])))["status"] == "passed"
    await company.publish(status=409)
    assert (await retried(company, await company.run()))["status"] == "passed"
    await company.publish()


async def test_retrying_an_answered_check_publishes_nothing(company, provider):
    document = Echo(provider).agent("a")
    provider.answers = [REFUSED, Reply("a")]
    check, key = "POST /v1/agents/support/check?publish=true", {"Idempotency-Key": "build-7"}
    run = (await company.call(check, document, 424, headers=key))["run"]
    assert (await retried(company, run))["status"] == "passed"
    assert (await company.call(check, document, 409, headers=key))["code"] == "already_answered"
    assert await company.items("/v1/agents/support/releases") == []


async def test_fail_fast_waits_until_a_repeated_test_can_no_longer_pass(company, provider):
    document = Echo(provider).agent(echo_test("a", repeat=2, min_pass_rate=0.5), max_concurrency=1)
    provider.answers = [Reply("wrong"), Reply("a")]
    assert (await company.run(document, fail_fast=True))["status"] == "passed"


async def test_fail_fast_hangs_up_on_trials_in_flight(company, provider):
    document = Echo(provider).agent(*(echo_test(name, "other") for name in "abc"))

    async def once_all_are_in(_):
        await provider.until(lambda: provider.in_flight == 3)
        return Reply("wrong")

    provider.answers = [never_answer, never_answer, once_all_are_in]
    run = await company.run(document, fail_fast=True)
    assert (run["status"], run["trials"]["failed"], run["trials"]["skipped"]) == ("failed", 1, 2)
    await provider.until(lambda: provider.hung_up == 2)


async def test_a_slow_turn_is_a_timeout_and_no_failure(company, provider):
    document = Echo(provider).agent("a") | {"limits": {"turn_seconds": 1}}
    provider.answers = [never_answer]
    run = await company.run(document)
    assert (run["status"], run["cause"]) == ("could_not_run", "timeout")


async def test_every_trial_gets_a_verdict_from_a_provider_that_takes_few_calls(company, provider):
    document = Echo(provider).agent(echo_test("a", repeat=20))

    async def limited(_):
        if provider.in_flight > 4:
            return Raw(429, {"error": "rate_limit"})
        await asyncio.sleep(0.02)
        return Reply("a")

    provider.answers = [limited]
    assert (await company.run(document))["trials"]["passed"] == 20
    assert len(provider.received) > 20
