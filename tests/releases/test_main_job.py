"""An agent is published only once it passes, and then answers contacts."""

from tests.support.providers import Call, ProviderServer, Raw, Reply

HTTP = "actions/network/http/request/send"


def support_agent(provider, crm, prompt):
    ticket = {
        "method": "POST",
        "url": f"{crm.url}/api/tickets",
        "headers": {"Authorization": "Bearer {{ secrets.CRM }}", "X-Team": "support"},
        "body": {"reason": "{{ args.reason }}", "who": "{{ contact.name }}"},
    }
    register = {
        "name": "register",
        "parameters": {"type": "object", "properties": {"reason": {"type": "string"}}, "required": ["reason"]},
        "steps": [
            {"id": "ticket", "action": HTTP, "input": ticket},
            {"action": "actions/messaging/contact/send", "input": {"to": "back-office", "text": "Cancellation"}},
        ],
        "result": "{{ steps.ticket.data }}",
    }
    test = {
        "name": "cancels after hours",
        "repeat": 2,
        "mocks": [{"action": HTTP, "when": {"body.reason": "^cancel$"}, "output": {"data": {"ok": True}}}],
        "turns": [
            {
                "user": "Please cancel my plan",
                "expect": {
                    "reply_match": ["(?i)monday"],
                    "tools_required": [{"name": "register", "args": {"reason": "^cancel$"}}],
                    "effects": [{"action": "actions/messaging/contact/send", "match": ["(?i)cancellation"]}],
                },
            }
        ],
    }
    return {"model": provider.model(), "system_prompt": prompt, "context": False, "tools": [register], "tests": [test]}


def registers_then_recites_its_prompt(received):
    messages = received.body["messages"]
    if messages[-1]["role"] == "user":
        return Reply(calls=[Call("register", {"reason": "cancel"})])
    return Reply(messages[0]["content"])


async def test_an_agent_is_published_only_once_it_passes_and_then_answers_contacts(company, provider):
    provider.answers = [registers_then_recites_its_prompt]
    async with ProviderServer(Raw(202, {"ticket": 7})) as crm:
        await company.secret("CRM", "crm-secret-value", crm.url)

        failed = await company.run(support_agent(provider, crm, "We reply tomorrow."))
        assert failed["status"] == "failed"
        (result,) = await company.items(f"/v1/runs/{failed['id']}/tests")
        assert result["reason"] == (
            "Turn 1: `reply_match` failed: expected a reply matching /(?i)monday/, "
            'but the agent said "We reply tomorrow."'
        )
        assert (await company.publish(status=409))["code"] == "tests_required"

        passed = await company.run(support_agent(provider, crm, "We reply on Monday."))
        assert (passed["status"], passed["trials"]["passed"], passed["usage"]["tokens"]) == ("passed", 2, 60)
        release = await company.publish()
        assert (release["number"], release["gate"], release["run_id"]) == (1, "passed", passed["id"])
        assert crm.received == []

        await company.save(support_agent(provider, crm, "An edit that nobody has tested."))
        answer = await company.say("Cancel, please", contact={"id": "7", "name": "Ana"})
        assert answer["replies"] == [{"text": "We reply on Monday.", "menu": None}]
        assert answer["outbox"] == [{"to": "back-office", "text": "Cancellation"}]
        (sent,) = crm.received
        assert sent.body == {"reason": "cancel", "who": "Ana"}
        assert (sent.headers["Authorization"], sent.headers["X-Team"]) == ("Bearer crm-secret-value", "support")
