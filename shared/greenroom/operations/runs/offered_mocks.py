"""Adds to the draft the mock that Greenroom suggested when a trial failed for lack of one."""

from collections.abc import Sequence

from greenroom.core.errors import Conflict
from greenroom.core.jsons import JsonObject
from greenroom.core.parsing import Parsed
from greenroom.operations.agents import drafts
from greenroom.operations.agents.agents import AgentSummary
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.results import trial_results
from greenroom.operations.runs.probe_findings import name_in_probe
from greenroom.sandbox.trial_record import read_trial_record
from greenroom.store.runs import datasets as run_datasets


@needs("data:write")
async def add_offered_mock(caller: Caller, trial_id: str, if_match: Sequence[str] | None = None) -> AgentSummary:
    """Append the mock to the draft's test of the trial's name, or to a case's dataset. Nothing else changes."""
    db = caller.services.db
    found = await trial_results.find_trial(caller, db, trial_id)
    run, trial, offered = found.run, found.trial, read_trial_record(found.record).offered_mock
    if offered is None:
        raise Conflict("no_mock_offered", "This trial offers no mock.")
    datasets = [] if trial.dataset is None else await run_datasets.at(db, run.id, [trial.dataset])
    field, name = ("datasets", datasets[0].name) if datasets else ("tests", trial.test_name)
    if run.options.probe:
        name = name.removesuffix(name_in_probe("", run.options.probe.player_of(trial.id)))

    def change(document: JsonObject) -> str:
        entry = next((each for each in document.get(field, ()) if each["name"] == name), None)
        if entry is None:
            raise Conflict("not_in_draft", f"The draft's `{field}` has no `{name}` to add the mock to.")
        if offered not in entry.setdefault("mocks", []):
            entry["mocks"].append(offered)
        return ""

    return await drafts.edit_draft(caller, run.agent_name, Parsed.of(offered), change, if_match)
