"""This module loads a draft or a posted document, and finds its configuration errors.

Content is an agent with its suite. It comes from a stored snapshot, or from a document that the caller posted in place
of the draft.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from greenroom.core.concurrency import offload
from greenroom.core.errors import BadInput, Fault
from greenroom.core.jsons import JsonObject, loads
from greenroom.core.parsing import Parsed
from greenroom.document.agent.agent import Agent
from greenroom.document.snapshots.snapshot import Snapshot
from greenroom.document.suite import ChosenCases, Suite, has_brace_in_text
from greenroom.document.tests.kinds import Test
from greenroom.document.validation.configuration import configuration_errors
from greenroom.operations.agents.agents import draft_of, find_agent
from greenroom.operations.agents.drafts import snapshot_document
from greenroom.operations.agents.test_erasure import refuse_if_erased
from greenroom.operations.base.access import Caller
from greenroom.operations.base.snapshot_cache import OpenedAgent, open_agent_part
from greenroom.operations.companies.secrets import secret_states
from greenroom.store.agents import agents
from greenroom.store.agents.agents import StoredAgent
from greenroom.store.base.database import Sql

_PARSED_BYTES_PER_BYTE = 40
"""Roughly how much more memory parsed content takes than its JSON."""


@dataclass(frozen=True, slots=True)
class Content:
    content_hash: str
    agent: Agent
    suite: Suite
    agent_part: bytes
    suite_part: bytes
    source: int | Snapshot
    """The stored snapshot's id, or a snapshot that may not be stored yet."""


async def open_content(caller: Caller, content: Content) -> OpenedAgent:
    """Return the content's agent with its real header values, whether or not the content is stored."""
    if isinstance(source := content.source, int):
        return await caller.services.snapshots.open(caller.services.db, source)
    return open_agent_part(source.agent_part, source.headers)


async def stored_content(caller: Caller, snapshot: int, content_hash: str) -> Content:
    """Return a stored snapshot's content. It is cached, since parsing a large suite is slow."""
    services = caller.services

    async def load() -> tuple[Content, int]:
        opened = await services.snapshots.open(services.db, snapshot)
        part = await agents.suite_part(services.db, snapshot)
        content = Content(
            content_hash=content_hash,
            agent=opened.agent,
            suite=await offload(len(part), lambda: Suite.model_validate(loads(part))),
            agent_part=opened.part,
            suite_part=part,
            source=snapshot,
        )
        return content, _PARSED_BYTES_PER_BYTE * (len(opened.part) + len(part))

    erased = await agents.count_erased_tests(services.db, snapshot)
    return await services.paged.get(("content", snapshot, erased), load)


async def posted_content(caller: Caller, agent: StoredAgent | None, document: Parsed) -> Content:
    snapshot, typed = await snapshot_document(caller, agent, document)
    return Content(
        content_hash=snapshot.content_hash,
        agent=typed,
        suite=typed,
        agent_part=snapshot.agent_part,
        suite_part=snapshot.suite_part,
        source=snapshot,
    )


async def draft_or_posted_content(
    caller: Caller, name: str, agent: StoredAgent | None, document: JsonObject | None
) -> Content:
    """Return the content of the posted document, or the draft's if there is none.

    Faults in a posted document point under `/document`, where the request holds it.
    """
    if document is None:
        agent = agent or await find_agent(caller, caller.services.db, name)
        return await stored_content(caller, draft_of(agent), str(agent.draft_hash))
    try:
        return await posted_content(caller, agent, Parsed.of(document))
    except BadInput as error:
        raise BadInput(error.code, (Fault(f"/document{f.pointer}", f.message) for f in error.faults)) from None


async def store_snapshot(caller: Caller, sql: Sql, agent: StoredAgent, content: Content) -> int:
    """Return the id of the content's snapshot, storing it if it is new. Call this with the agent locked."""
    source = content.source
    snapshot = source if isinstance(source, int) else await caller.services.snapshots.add(sql, agent.id, source)
    await refuse_if_erased(sql, snapshot, "be run or published")
    return snapshot


async def find_errors(
    caller: Caller,
    agent: Agent,
    tests: Iterable[tuple[int, Test]] = (),
    suite_part: bytes | None = None,
    suite: Suite | None = None,
    cases: Sequence[ChosenCases] = (),
) -> list[Fault]:
    """Return the configuration errors of the agent with these tests. `suite_part` is the JSON that they came from."""
    secrets = await secret_states(caller)

    def find() -> list[Fault]:
        has_braces = suite_part is None or has_brace_in_text(suite_part)
        return configuration_errors(agent, tests, secrets, suite, cases, may_have_placeholders=has_braces)

    return await offload(len(suite_part or b""), find)


async def find_all_errors(caller: Caller, content: Content) -> list[Fault]:
    suite = content.suite
    return await find_errors(
        caller, content.agent, enumerate(suite.tests), content.suite_part, suite, suite.all_cases()
    )


def refuse_config_errors(errors: Sequence[Fault]) -> None:
    if errors:
        raise BadInput("invalid_config", errors)
