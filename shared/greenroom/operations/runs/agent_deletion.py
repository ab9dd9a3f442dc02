"""The operation that deletes an agent, with its runs and everything else that belongs to it."""

from greenroom.operations.agents.agents import find_agent
from greenroom.operations.agents.test_erasure import finish_erasures, note_draft_change
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.runs import progress
from greenroom.store.agents import agents


@needs("automation:admin")
async def delete_agent(caller: Caller, name: str) -> None:
    """Cancel the agent's runs, which tells whoever waits for them, and delete it. Its audit entries stay."""
    caller.require("data:write")
    services = caller.services
    while True:
        async with services.transaction() as sql:
            agent = await find_agent(caller, sql, name, lock=True)
            if not (unfinished := await agents.unfinished_runs(sql, agent.id)):
                await note_draft_change(sql, caller.company, agent.draft, None)
                await agents.delete_agent(sql, agent.id)
                await caller.audit(sql, "agent.deleted", name, live_release=agent.live_release_number)
                break
        for run in unfinished:
            async with progress.change_run(services, run) as change:
                if change and change.run.finished_at is None:
                    await change.cancel(f"{caller.name} deleted the agent.")
    await finish_erasures(services, caller.company)
