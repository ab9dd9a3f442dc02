"""Releases."""

from typing import Annotated

from fastapi import Response

from greenroom.api.inputs import Paged, Who, body
from greenroom.api.routing import Routes, answer
from greenroom.operations import releases
from greenroom.operations.paging import Page
from greenroom.operations.releases import PublishRequest
from greenroom.store.releases import Release

route = Routes("releases")


@route("POST /v1/agents/{agent}/releases", releases.publish, 201)
async def publish(caller: Who, agent: str, request: Annotated[PublishRequest, body(PublishRequest)]) -> Response:
    published = await releases.publish(caller, agent, request)
    return answer(published.release, 201 if published.is_new else 200)


@route("GET /v1/agents/{agent}/releases", releases.list_releases)
async def list_releases(caller: Who, agent: str, paging: Paged) -> Page[Release]:
    return await releases.list_releases(caller, agent, paging)


@route("GET /v1/agents/{agent}/releases/{ref}", releases.get_release)
async def get_release(caller: Who, agent: str, ref: str) -> Release:
    return await releases.get_release(caller, agent, ref)
