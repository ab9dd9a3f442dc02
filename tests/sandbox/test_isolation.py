"""Trials that run at once share no mock, and none of them reaches the world."""

import asyncio

from tests.support.providers import Call, ProviderServer, Raw, Reply

HTTP = "actions/network/http/request/send"
TRIALS = 200


def agent_with_a_mock_for_each_trial(provider, crm):
    """Every trial makes the same request, so only their being kept apart decides which mock answers."""
    step = {"id": "ticket", "action": HTTP, "input": {"method": "POST", "url": f"{crm.url}/api/tickets"}}
    tests = [
        {
            "name": f"trial {number}",
            "mocks": [{"action": HTTP, "times": 1, "output": {"data": f"ticket {number}"}}],
            "turns": [{"user": f"I am {number}", "expect": {"reply_match": [f"^ticket {number}$"]}}],
        }
        for number in range(TRIALS)
    ]
    tool = {"name": "register", "steps": [step], "result": "{{ steps.ticket.data }}"}
    return {"model": provider.model(), "context": False, "tools": [tool], "tests": tests}


def registers_then_recites_the_result(received):
    last = received.body["messages"][-1]
    return Reply(calls=[Call("register")]) if last["role"] == "user" else Reply(last["content"])


async def test_200_trials_at_once_each_see_their_own_mock_and_send_nothing(company, provider):
    everyone = asyncio.Barrier(TRIALS)

    async def once_all_have_asked(received):
        await everyone.wait()
        return registers_then_recites_the_result(received)

    provider.answers = [once_all_have_asked]
    async with ProviderServer(Raw(200, {"ticket": "real"})) as crm:
        run = await company.run(agent_with_a_mock_for_each_trial(provider, crm))

        assert (run["status"], run["trials"]["passed"]) == ("passed", TRIALS)
        assert (provider.peak, len(provider.received)) == (TRIALS, 2 * TRIALS)
        histories = [received.body["messages"] for received in provider.received[TRIALS:]]
        assert {tuple(message["content"] for message in history) for history in histories} == {
            (f"I am {number}", None, f"ticket {number}") for number in range(TRIALS)
        }
        assert crm.received == []

        # The listener's silence counts only if the same step can reach it.
        provider.answers = [registers_then_recites_the_result]
        await company.say("I am real")
        assert [received.path for received in crm.received] == ["/api/tickets"]
