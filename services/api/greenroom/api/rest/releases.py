"""Releases, the live one, and tags."""

from typing import Annotated

from fastapi import Response

from greenroom.api.contract.marks import Gives
from greenroom.api.inputs import Paged, Who, body
from greenroom.api.routing import Routes, answer
from greenroom.operations.agents import tags
from greenroom.operations.agents.tags import TagRequest
from greenroom.operations.base.paging import Page
from greenroom.operations.releases import releases
from greenroom.operations.releases.releases import ActivateRequest, PublishRequest, ReleaseInFull, Unreleased
from greenroom.store.agents.tags import Tag
from greenroom.store.releases.releases import Release

route = Routes("releases")


@route("POST /v1/agents/{agent}/releases", releases.publish, 201)
async def publish(
    caller: Who, agent: str, request: Annotated[PublishRequest, body(PublishRequest)]
) -> Annotated[Response, Gives(Release), Gives(Release, status=200)]:
    published = await releases.publish(caller, agent, request)
    return answer(published.release, 201 if published.is_new else 200)


@route("GET /v1/agents/{agent}/releases", releases.list_releases)
async def list_releases(caller: Who, agent: str, paging: Paged) -> Page[Release]:
    return await releases.list_releases(caller, agent, paging)


@route("GET /v1/agents/{agent}/releases/{ref}", releases.get_release)
async def get_release(caller: Who, agent: str, ref: str) -> ReleaseInFull | Unreleased:
    return await releases.get_release(caller, agent, ref)


@route("PUT /v1/agents/{agent}/live", releases.activate_release)
async def activate_release(
    caller: Who, agent: str, request: Annotated[ActivateRequest, body(ActivateRequest)]
) -> Release:
    return await releases.activate_release(caller, agent, request)


@route("GET /v1/agents/{agent}/tags", tags.list_tags)
async def list_tags(caller: Who, agent: str, paging: Paged) -> Page[Tag]:
    return await tags.list_tags(caller, agent, paging)


@route("PUT /v1/agents/{agent}/tags/{tag}", tags.put_tag)
async def put_tag(caller: Who, agent: str, tag: str, request: Annotated[TagRequest, body(TagRequest)]) -> Tag:
    return await tags.put_tag(caller, agent, tag, request)


@route("GET /v1/agents/{agent}/tags/{tag}", tags.get_tag)
async def get_tag(caller: Who, agent: str, tag: str) -> Tag:
    return await tags.get_tag(caller, agent, tag)


@route("DELETE /v1/agents/{agent}/tags/{tag}", tags.delete_tag, 204)
async def delete_tag(caller: Who, agent: str, tag: str) -> None:
    await tags.delete_tag(caller, agent, tag)
