"""Adding the mock that a failed trial offers to the draft."""

from collections.abc import Sequence

from greenroom.core.errors import Conflict
from greenroom.core.jsons import JsonObject
from greenroom.core.reading import Parsed
from greenroom.operations import drafts, results
from greenroom.operations.access import Caller, needs
from greenroom.operations.agents import AgentSummary
from greenroom.operations.probe_findings import name_in_probe
from greenroom.store import run_datasets, runs, trial_ids
from greenroom.store.probes import Probe


@needs("data:write")
async def add_offered_mock(caller: Caller, trial_id: str, if_match: Sequence[str] | None = None) -> AgentSummary:
    """It goes last in the draft's test of the trial's name, or in a case's dataset. Nothing else changes."""
    db, trial = caller.services.db, await results.find_trial(caller, trial_id)
    if trial.offered_mock is None:
        raise Conflict("no_mock_offered", "This trial offers no mock.")
    run = await results.find_run(caller, db, trial.run_id)
    _, offset = trial_ids.parts_of(trial_id) or ("", 0)
    position = trial_ids.position_of(offset)
    owners = [d.name for d in await run_datasets.of_run(db, run.id) if d.position <= position < d.position + d.cases]
    field, name = ("datasets", owners[0]) if owners else ("tests", trial.test)
    if run.is_probe:
        name = name.removesuffix(name_in_probe("", Probe.read(run.options[runs.PROBE_MARK]).player_of(offset)))

    def change(document: JsonObject) -> str:
        entry = next((each for each in document.get(field, ()) if each["name"] == name), None)
        if entry is None:
            raise Conflict("not_in_draft", f"The draft's `{field}` has no `{name}` to add the mock to.")
        if trial.offered_mock not in entry.setdefault("mocks", []):
            entry["mocks"].append(trial.offered_mock)
        return ""

    return await drafts.edit_draft(caller, run.agent_name, Parsed.of(trial.offered_mock), change, if_match)
