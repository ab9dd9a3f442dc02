"""No step reaches an address that the guard refuses."""

import pytest

from greenroom.core.redaction import Redactor
from greenroom.core.signing import new_signing_secret
from greenroom.core.transcript import ToolCall, Turn
from greenroom.document.agent.agent import Agent
from greenroom.live.keyring import Keyring
from greenroom.live.outside import RealOutside
from greenroom.live.world import LiveWorld
from greenroom.outbound.egress import Egress
from greenroom.runtime.conversation import Contact, Conversation
from greenroom.runtime.tool_calls import play_steps
from greenroom.runtime.turn_context import TurnContext
from greenroom.runtime.world import StepFailed
from tests.support.providers import ProviderServer


async def signing_secret():
    return new_signing_secret()


@pytest.mark.parametrize("name", ["http", "host", "mcp"])
async def test_no_step_reaches_an_address_that_the_guard_refuses(name):
    async with ProviderServer() as server, Egress([]) as egress:
        http = {"action": "actions/network/http/request/send", "input": {"url": server.url}}
        agent = Agent.model_validate(
            {
                "model": server.model(),
                "tools": [
                    {"name": "http", "steps": [http]},
                    {"name": "host", "steps": [{"action": "actions/code/run"}]},
                ],
                "host": {"url": server.url},
                "mcp_servers": [{"name": "shop", "url": server.url, "tools": [{"name": "mcp"}]}],
            }
        )
        world = LiveWorld(
            RealOutside(egress, Keyring([], None), Redactor(), "support", signing_secret, False), None, None
        )
        variables = agent.variables_in()
        context = TurnContext(agent, Conversation("c", Contact("ana"), "api"), world.now, None, variables, variables)
        with pytest.raises(StepFailed, match="not a public address"):
            await play_steps(context, world, Turn(1, "Go"), agent.toolbox[name], ToolCall("1", name, {}))
    assert not server.received
