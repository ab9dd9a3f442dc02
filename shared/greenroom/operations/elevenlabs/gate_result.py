"""This module decides when an invocation lists the gate as one more test run.

ElevenLabs' clients know only the statuses of test runs. Without this one they would report a success as soon as every
trial has passed, although the comparison with the live release is still playing, or has left the gate shut.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from greenroom.operations.agents.agents import find_agent
from greenroom.operations.base.access import Caller
from greenroom.operations.results.run_content import gate_after_pass
from greenroom.store.runs.runs import StoredRun

GATE_ID = "greenroom_gate"
"""The `test_id` and `test_run_id` of the test run that stands for the gate."""


@dataclass(frozen=True, slots=True)
class GateResult:
    status: Literal["pending", "failed"]
    reason: str


async def find_gate_result(caller: Caller, runs: Sequence[StoredRun], statuses: Collection[str]) -> GateResult | None:
    """Return what to list for the gate, or None if the `statuses` of the invocation's test runs do not mislead."""
    run = runs[0]
    if not run.counts_for_gate or any(status != "passed" for status in statuses):
        return None
    if run.finished_at is None:
        return GateResult("pending", "The run has not ended.")
    if run.status != "passed":
        resubmitted = "A resubmission never opens the gate. Run all the tests again." if len(runs) > 1 else None
        compared = run.regression.summary if run.regression and run.regression.result != "no_worse" else None
        reason = " ".join(filter(None, (run.reason or compared, resubmitted)))
        return GateResult("failed", reason or f"The run ended as `{run.status}`.")
    # Only the draft can be published from here, and the gates of earlier drafts shut as new releases go live.
    if (await find_agent(caller, caller.services.db, run.agent_name)).draft != run.snapshot:
        return None
    gate = await gate_after_pass(caller, run)
    return (
        GateResult("failed", f"The run passed, but the gate is shut. {gate.reason}") if gate and not gate.open else None
    )
