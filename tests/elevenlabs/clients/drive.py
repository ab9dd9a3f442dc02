"""ElevenLabs' JavaScript SDK and CLI, unmodified, against a real stack. `make elevenlabs-clients` runs this."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.elevenlabs.shop import ORDER_PARAMETERS, bodies, shop_model

HERE = Path(__file__).parent


@pytest.fixture
async def run(company, provider, tmp_path):
    """Runs a program that knows of no other server, key or settings. The CLI's reporting is opt-in, and so is off."""
    provider.answers = [shop_model]
    # The CLI's templates name a model of their own, which the scripted judge then plays.
    trusted = [*(await company.call("GET /v1/settings"))["trusted_judges"], "openai/gemini-2.5-flash"]
    await company.call("PATCH /v1/settings", {"default_model": provider.model(), "trusted_judges": trusted})
    environment = {"PATH": f"{HERE / 'node_modules/.bin'}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    environment |= {"ELEVENLABS_BASE_URL": company.url, "ELEVENLABS_API_KEY": company.key}
    options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True, "input": "y\n", "timeout": 60}

    async def running(*command, exits=0):
        done = await asyncio.to_thread(subprocess.run, command, check=False, **options)
        assert done.returncode == exits, done.stdout + done.stderr
        return done.stdout + done.stderr

    return running


async def test_the_javascript_sdk_gets_the_right_verdicts(run):
    await run("node", HERE / "drive.js")


async def test_the_cli_exits_by_the_verdicts(run, convai, company, tmp_path):
    def listed(kind):
        entries = json.loads((tmp_path / f"{kind}.json").read_text())[kind]
        return {each["id"]: tmp_path / each["config"] for each in entries}

    def edit(path, change):
        config = json.loads(path.read_text())
        change(config)
        path.write_text(json.dumps(config))

    async def attach(test_ids):
        def change(config):
            config["conversation_config"]["agent"]["prompt"]["tool_ids"] = [tool]
            config.setdefault("platform_settings", {})["testing"] = {
                "attached_tests": [{"test_id": each} for each in test_ids]
            }

        edit(agent_file, change)
        await run("elevenlabs", "agents", "push")

    await run("elevenlabs", "agents", "init")
    await run("elevenlabs", "agents", "add", "Shop")
    await run("elevenlabs", "tools", "add", "find_order", "--type", "client")
    ((agent, agent_file),), ((tool, tool_file),) = listed("agents").items(), listed("tools").items()
    edit(tool_file, lambda config: config.update(parameters=ORDER_PARAMETERS, expects_response=True))
    await run("elevenlabs", "tools", "push")
    await run("elevenlabs", "tools", "add", "notify", "--type", "webhook")

    await run("elevenlabs", "tests", "add", "llm passed")
    ((_, added),) = listed("tests").items()
    for name, body in bodies(tool).items():
        (added if name == "llm passed" else added.with_name(f"{name}.json")).write_text(json.dumps(body))
    await run("elevenlabs", "tests", "push")
    ids = {json.loads(path.read_text())["name"]: test_id for test_id, path in listed("tests").items()}
    assert ids.keys() == bodies(tool).keys()

    # What is pulled is pushed back, so the verdicts below are those of tests that have made the round trip.
    edit(added, lambda config: config.update(success_condition="It says nonsense"))
    await company.call("POST /v1/tests", {"name": "Native", "turns": [{"user": "Hi"}]}, 201)
    await run("elevenlabs", "tests", "pull", "--all")
    assert len(listed("tests")) == len(ids) + 1
    assert json.loads(added.read_text())["success_condition"] == "It says Hello"
    await run("elevenlabs", "tests", "push")

    await attach(test_id for name, test_id in ids.items() if name.endswith("passed"))
    await run("elevenlabs", "agents", "test", agent)
    await attach(ids.values())
    await run("elevenlabs", "agents", "test", agent, exits=1)
    latest, earlier = (await convai.tests.invocations.list(agent_id=agent)).results
    assert (earlier.passed_count, earlier.test_run_count) == (3, 3)
    played = (await convai.tests.invocations.get(latest.id)).test_runs
    assert {each.test_name: each.status for each in played} == {name: name.split()[1] for name in ids}
    assert (await company.call(f"GET /v1/runs/{earlier.id}"))["counts_for_gate"]

    await attach(test_id for name, test_id in ids.items() if name.endswith("passed"))
    draft = await company.call(f"GET /v1/agents/{agent}/draft")
    await company.call(f"POST /v1/agents/{agent}/check?publish=true", draft)
    await company.save(draft | {"gate": {"against_live": {}}, "system_prompt": "Be brief."}, agent)
    assert "Greenroom's gate" in await run("elevenlabs", "agents", "test", agent, exits=1)
    assert (await company.items(f"/v1/agents/{agent}/runs"))[0]["regression"]["result"] == "inconclusive"


@pytest.mark.parametrize("template", ["default", "minimal", "voice-only", "text-only", "customer-service", "assistant"])
async def test_the_cli_adds_an_agent_from_each_template(run, convai, tmp_path, template):
    await run("elevenlabs", "agents", "init")
    await run("elevenlabs", "agents", "add", "Shop", "--template", template)
    (added,) = json.loads((tmp_path / "agents.json").read_text())["agents"]
    assert (await convai.agents.get(added["id"])).name == "Shop"


@pytest.mark.parametrize("template", ["basic-llm", "tool", "conversation-flow", "customer-service"])
async def test_the_cli_adds_a_test_from_each_template(run, convai, template):
    await run("elevenlabs", "agents", "init")
    await run("elevenlabs", "tests", "add", "First", "--template", template)
    assert [each.name for each in (await convai.tests.list()).tests] == ["First"]
