"""These routes publish releases, choose the live one, and manage tags."""

from fastapi import APIRouter, Response

from greenroom.api.access import scope_of
from greenroom.api.inputs import CurrentCaller, Paged
from greenroom.api.routing import ApiRoute
from greenroom.operations.agents import tags
from greenroom.operations.agents.tags import TagRequest
from greenroom.operations.base.paging import Page
from greenroom.operations.releases import releases
from greenroom.operations.releases.releases import ActivateRequest, PublishRequest, ReleaseInFull, Unreleased
from greenroom.store.agents.tags import Tag
from greenroom.store.releases.releases import Release

router = APIRouter(tags=["releases"], route_class=ApiRoute)


@router.post(
    "/v1/agents/{agent}/releases",
    status_code=201,
    dependencies=[scope_of(releases.publish)],
    summary="Publish the draft",
    responses={200: {"model": Release}},
)
async def publish(caller: CurrentCaller, response: Response, agent: str, request: PublishRequest) -> Release:
    published = await releases.publish(caller, agent, request)
    if not published.is_new:
        response.status_code = 200
    return published.release


@router.get("/v1/agents/{agent}/releases", dependencies=[scope_of(releases.list_releases)])
async def list_releases(caller: CurrentCaller, agent: str, paging: Paged) -> Page[Release]:
    return await releases.list_releases(caller, agent, paging)


@router.get("/v1/agents/{agent}/releases/{ref}", dependencies=[scope_of(releases.get_release)])
async def get_release(caller: CurrentCaller, agent: str, ref: str) -> ReleaseInFull | Unreleased:
    return await releases.get_release(caller, agent, ref)


@router.put("/v1/agents/{agent}/live", dependencies=[scope_of(releases.activate_release)])
async def activate_release(caller: CurrentCaller, agent: str, request: ActivateRequest) -> Release:
    return await releases.activate_release(caller, agent, request)


@router.get("/v1/agents/{agent}/tags", dependencies=[scope_of(tags.list_tags)])
async def list_tags(caller: CurrentCaller, agent: str, paging: Paged) -> Page[Tag]:
    return await tags.list_tags(caller, agent, paging)


@router.put("/v1/agents/{agent}/tags/{tag}", dependencies=[scope_of(tags.put_tag)])
async def put_tag(caller: CurrentCaller, agent: str, tag: str, request: TagRequest) -> Tag:
    return await tags.put_tag(caller, agent, tag, request)


@router.get("/v1/agents/{agent}/tags/{tag}", dependencies=[scope_of(tags.get_tag)])
async def get_tag(caller: CurrentCaller, agent: str, tag: str) -> Tag:
    return await tags.get_tag(caller, agent, tag)


@router.delete("/v1/agents/{agent}/tags/{tag}", status_code=204, dependencies=[scope_of(tags.delete_tag)])
async def delete_tag(caller: CurrentCaller, agent: str, tag: str) -> None:
    await tags.delete_tag(caller, agent, tag)
