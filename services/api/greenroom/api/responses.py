"""These helpers write a route's answer: JSON with nothing lost, and its `ETag`."""

from fastapi import Response
from fastapi.responses import JSONResponse

from greenroom.core.jsons import dumps
from greenroom.operations.agents.agents import AgentSummary


class JsonResponse(JSONResponse):
    """A response written by `core/jsons`, since Pydantic's serialiser refuses some users' JSON."""

    def render(self, content: object) -> bytes:
        return dumps(content)


def set_etag(response: Response, version: str | None) -> None:
    if version:
        response.headers["ETag"] = f'"{version}"'


def with_etag(response: Response, agent: AgentSummary) -> AgentSummary:
    """Return the agent, having set its draft's hash as the response's `ETag`."""
    set_etag(response, agent.content_hash)
    return agent
