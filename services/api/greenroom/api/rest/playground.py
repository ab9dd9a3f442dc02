"""Chatting with a draft in the sandbox."""

from typing import Annotated

from greenroom.api.contract.marks import CALLS_OUT
from greenroom.api.inputs import Who, body
from greenroom.api.routing import Routes
from greenroom.operations.agents import playground
from greenroom.operations.agents.playground import PlaygroundAnswer, PlaygroundRequest

route = Routes("playground")


@route("POST /v1/agents/{agent}/playground", playground.play)
async def play(
    caller: Who, agent: str, request: Annotated[PlaygroundRequest, body(PlaygroundRequest)]
) -> Annotated[PlaygroundAnswer, CALLS_OUT]:
    return await playground.play(caller, agent, request)
