"""Pinning an MCP server's tools into the draft, so that what is tested is what is served."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count

from greenroom.core.errors import BadInput, Conflict, CouldNotRun, Fault, NotFound, did_you_mean
from greenroom.core.jsons import Json, JsonObject, as_text
from greenroom.core.origins import origin_of
from greenroom.core.reading import Parsed
from greenroom.document.agent.agent import Agent
from greenroom.document.agent.tools import McpServer, PinnedTool, accepted_name
from greenroom.document.base.faults import validated
from greenroom.document.base.templates import TemplateError, render_headers
from greenroom.live.dependencies import AgentDependencies, load_dependencies
from greenroom.operations.agents.agents import draft_of, find
from greenroom.operations.agents.drafts import edit_draft
from greenroom.operations.base.access import Caller, needs
from greenroom.outbound.mcp import McpFailed, mcp_session
from greenroom.runtime.world import StepFailed

_SECONDS = 30


@dataclass(frozen=True)
class SkippedTool:
    name: str
    reason: str


@dataclass(frozen=True)
class Synced:
    content_hash: str | None
    tools: list[JsonObject]
    """As they now stand in the draft."""
    skipped: list[SkippedTool]


async def _listed(caller: Caller, cast: AgentDependencies, agent: Agent, server: McpServer) -> list[JsonObject]:
    def resolve(path: str) -> Json:
        root, _, secret = path.partition(".")
        if root == "secrets":
            return cast.keyring.for_step(secret, origin_of(server.url))
        return None if root in ("contact", "conversation", "now") else agent.variables_in()(path)

    try:
        headers = render_headers(server.headers, resolve)
    except (StepFailed, TemplateError) as error:
        raise BadInput("invalid_document", [Fault("", f"In the server's headers: {error.detail}")]) from None
    try:
        async with asyncio.timeout(_SECONDS), mcp_session(caller.services.egress, server.url, headers, _SECONDS) as mcp:
            tools: list[JsonObject] = cast.redactor.value(await mcp.list_tools())
    except McpFailed as failure:
        raise CouldNotRun("provider", cast.redactor.line(str(failure))) from None
    except TimeoutError:
        raise CouldNotRun("timeout", f"The MCP server did not list its tools within {_SECONDS} s.") from None
    return tools


def _pinned(listed: Sequence[JsonObject], taken: set[str]) -> tuple[list[JsonObject], list[SkippedTool]]:
    """In the order of their names, so that a server that shuffles its list does not move the content hash."""
    tools, skipped = [], []
    by_name = dict(sorted({as_text(tool.get("name")): tool for tool in listed}.items()))
    for remote, tool in by_name.items():
        base = accepted_name(remote)
        offers = chain([base], (f"{base[:58]}_{n}" for n in count(2)))
        name = next(offer for offer in offers if offer not in taken and (offer == remote or offer not in by_name))
        entry = {"name": name, "description": tool.get("description") or "", "parameters": tool.get("inputSchema")}
        entry |= {} if name == remote else {"remote_name": remote}
        try:
            validated(PinnedTool, Parsed(entry))
        except BadInput as error:
            skipped.append(SkippedTool(remote, error.detail))
        else:
            taken.add(name)
            tools.append(entry)
    return tools, skipped


@needs("data:write")
async def sync_mcp_server(caller: Caller, name: str, server_name: str, if_match: Sequence[str] | None = None) -> Synced:
    """Replace the server's `tools` in the draft with those that it lists now."""
    services = caller.services
    opened = await services.snapshots.open(services.db, draft_of(await find(caller, services.db, name)))
    agent = opened.agent
    if (server := agent.mcp_server(server_name)) is None:
        hint = did_you_mean(server_name, (each.name for each in agent.mcp_servers))
        raise NotFound(f"The draft's `mcp_servers` has no server named `{server_name}`.{hint}")
    listed = await _listed(caller, await load_dependencies(services, caller.company, name, opened), agent, server)
    tools, skipped = _pinned(listed, set(agent.toolbox) - {tool.name for tool in server.tools or ()})

    def change(document: JsonObject) -> str:
        for entry in document.get("mcp_servers", ()):
            if (entry["name"], entry["url"]) == (server.name, server.url):
                entry["tools"] = tools
                return ""
        raise Conflict("draft_changed", "The server was changed in the draft meanwhile. Sync it again.")

    return Synced((await edit_draft(caller, name, Parsed(None), change, if_match)).content_hash, tools, skipped)
