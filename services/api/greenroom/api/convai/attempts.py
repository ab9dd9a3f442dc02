"""An invocation as it stands: the latest attempt at each of its trials, whichever of its runs played it."""

from dataclasses import dataclass

from greenroom.core.errors import NotFound
from greenroom.core.jsons import JsonObject, loads
from greenroom.operations.base.access import Caller
from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql
from greenroom.store.elevenlabs import invocations
from greenroom.store.elevenlabs.invocations import Invocation
from greenroom.store.runs import runs
from greenroom.store.runs.runs import StoredRun, StoredTrial


@dataclass(slots=True)
class Attempt:
    id: str
    """Of the first attempt's trial. It stays the same through resubmissions."""
    run: StoredRun
    trial: StoredTrial
    test: JsonObject
    """Its `test_id`, `test_name` and `test_type`, and the folder that the caller gave."""
    definition: JsonObject | None
    version: str | None


@dataclass(frozen=True, slots=True)
class Standing:
    invocation: Invocation
    runs: list[StoredRun]
    attempts: dict[int, Attempt]
    """By the key of the first attempt's trial, in order."""

    @property
    def has_ended(self) -> bool:
        return all(run.finished_at for run in self.runs)


def _missing(invocation_id: str) -> NotFound:
    return NotFound(f"There is no test invocation `{invocation_id}`.")


async def find_invocation(caller: Caller, sql: Sql, invocation_id: str) -> Invocation:
    if found := await invocations.find(sql, caller.company, invocation_id):
        return found
    raise _missing(invocation_id)


async def standing_of(sql: Sql, invocation: Invocation, played: list[StoredRun], definition_bytes: int = 0) -> Standing:
    """Two queries for each run, however many trials it has. `played` is read first, so it is never the newer."""
    attempts: dict[int, Attempt] = {}
    for run in played:
        trials = await runs.list_trials(sql, *trial_ids.span_of(run.id))
        # A run is swept before its trials are, so with its part still here, none of them was missing.
        part = await invocations.part_of(sql, run.id, definition_bytes=definition_bytes // invocation.repeat_count)
        if part is None:
            raise _missing(invocation.public_id)
        tests, definitions = loads(part.tests), loads(part.definitions or b"[]")
        for trial, first in zip(trials, part.replaces or [trial.id for trial in trials], strict=True):
            position = trial_ids.position_of(trial.id)
            public_id = attempts[first].id if part.replaces else trial_ids.public_id(run.public_id, first)
            definition = definitions[position] if definitions else None
            attempts[first] = Attempt(public_id, run, trial, tests[position], definition, part.version)
    return Standing(invocation, played, attempts)
