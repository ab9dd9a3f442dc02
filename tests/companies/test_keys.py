"""A key reaches only its own company and scopes, and keys and secrets can be revoked."""

import pytest

from tests.support.client import Company
from tests.support.echo import Echo

ALLOWED = {
    "GET /v1/agents": {"owner", "deploy", "ci", "editor", "viewer"},
    "PUT /v1/agents/x/draft": {"owner", "deploy", "editor"},
    "POST /v1/agents/x/runs": {"owner", "deploy", "ci"},
    "POST /v1/runs/x/cancel": {"owner", "deploy", "ci"},
    "POST /v1/agents/x/check": {"owner", "deploy", "ci"},
    "POST /v1/agents/x/check?publish=true": {"owner", "deploy"},
    "POST /v1/agents/x/releases": {"owner", "deploy"},
    "POST /v1/agents/x/messages": {"owner", "channel"},
    "POST /v1/keys": {"owner"},
    "PUT /v1/secrets/X": {"owner"},
    "POST /v1/companies": set(),
}


@pytest.mark.parametrize("role", ["owner", "deploy", "ci", "editor", "viewer", "channel"])
async def test_a_role_may_do_just_what_its_scopes_allow(company, role):
    async with await company.with_key(role=role) as holder:
        let_in = {line for line in ALLOWED if (await holder.send(line, {})).status_code != 403}
    assert let_in == {line for line, roles in ALLOWED.items() if role in roles}


async def test_a_key_is_shown_once_and_stops_working_when_revoked(company):
    made = await company.call("POST /v1/keys", {"name": "Bea", "role": "viewer"}, 201)
    as_bea = {"headers": {"Authorization": "", "x-api-key": made["key"]}}
    assert (await company.call("GET /v1/me", **as_bea))["name"] == "Bea"
    assert made["key"] not in (await company.send("GET /v1/keys")).text
    await company.call(f"DELETE /v1/keys/{made['id']}")
    assert (await company.call("GET /v1/me", status=401, **as_bea))["detail"] == "This key is revoked."


async def test_another_companys_objects_are_not_found(stack, company, provider):
    await company.secret("KEY", "a-model-key", provider.url)
    document = Echo(provider).agent("a", credential="KEY")
    run = await company.run(document)
    (trial,), release, me = await company.trials(run), await company.publish(), await company.call("GET /v1/me")
    assert "a-model-key" not in (await company.send("GET /v1/secrets")).text
    async with Company.created_on(stack) as other:
        for line in [
            *(f"GET /v1/runs/{run['id']}{part}" for part in ("", "/tests", "/trials", "/report")),
            *(f"GET /v1/agents/support{part}" for part in ("", "/draft", "/runs", "/releases")),
            f"POST /v1/runs/{run['id']}/cancel",
            f"GET /v1/trials/{trial['id']}",
            f"DELETE /v1/keys/{me['key_id']}",
            "POST /v1/secrets/KEY/revoke",
        ]:
            await other.call(line, status=404)
        await other.save(document)
        await other.call(f"GET /v1/agents/support/releases/{release['id']}", status=404)
        assert (await other.call("POST /v1/agents/support/runs", status=422))["code"] == "invalid_config"
        await other.secret("KEY", "another-key", provider.url)
        assert (await other.publish(status=409))["code"] == "tests_required"


async def test_revoking_a_secret_dates_it_once(company):
    saved = await company.secret("CRM", "a long value", "https://crm.example")
    first, again = [await company.call("POST /v1/secrets/CRM/revoke") for _ in range(2)]
    assert saved["updated_at"] < first["updated_at"] == again["updated_at"]
