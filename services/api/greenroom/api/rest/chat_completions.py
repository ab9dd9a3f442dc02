"""Agents as models, for any OpenAI client."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute

from greenroom.api.chat.answer import completion, refusal, streamed
from greenroom.api.chat.request import Asked, CompletionRequest, read_request
from greenroom.api.contract.marks import CALLS_OUT, EVENT_STREAM, Gives, Takes
from greenroom.api.inputs import RawBody, Who
from greenroom.api.routing import Routes, answer
from greenroom.core.concurrency import offload
from greenroom.core.errors import GreenroomError
from greenroom.core.jsons import JsonObject
from greenroom.operations.conversations import completions
from greenroom.store.agents.agents import StoredAgent


class _OpenAiRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handling(request: Request) -> Response:
            try:
                return await handle(request)
            except GreenroomError as error:
                return refusal(error)

        return handling


route = Routes("chat completions")
route.router.route_class = _OpenAiRoute


async def _asked(body: RawBody) -> Asked:
    return await offload(body.size, lambda: read_request(body))


def _model(agent: StoredAgent) -> JsonObject:
    return {"id": agent.name, "object": "model", "created": int(agent.created_at.timestamp()), "owned_by": "greenroom"}


@route("POST /v1/chat/completions", completions.complete)
async def create_chat_completion(
    caller: Who, asked: Annotated[Asked, Depends(_asked), Takes(CompletionRequest)]
) -> Annotated[
    Response,
    Gives("Completion"),
    Gives("ServerSentEvent", EVENT_STREAM, events={"message": "CompletionChunk"}),
    CALLS_OUT,
]:
    request, ignored = asked.request, asked.ignored
    answered = await completions.complete(caller, request.model, asked.chat)
    if request.stream:
        return streamed(request.model, answered, ignored, include_usage=request.stream_options.include_usage)
    return answer(completion(request.model, answered, ignored))


@route("GET /v1/models", completions.list_answering)
async def list_models(caller: Who) -> Annotated[JsonObject, Gives("ModelList")]:
    return {"object": "list", "data": [_model(agent) for agent in await completions.list_answering(caller)]}


@route("GET /v1/models/{agent}", completions.get_answering)
async def get_model(caller: Who, agent: str) -> Annotated[JsonObject, Gives("Model")]:
    return _model(await completions.get_answering(caller, agent))
