"""The record that is stored for a trial, and the functions that read it back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from greenroom.core.jsons import JsonObject, loads
from greenroom.core.records import RecordReader
from greenroom.core.redaction import HIDDEN, without_sensitive
from greenroom.core.state import StateChange, differences
from greenroom.core.transcript import RemoteTurn, Reply, Trace, Turn
from greenroom.document.base.state_paths import is_concealed
from greenroom.sandbox.evaluator import LogEntry


@dataclass(frozen=True)
class TurnStateChanges:
    turn: int
    """The turn's number."""
    changes: list[StateChange]
    """How the state at its end differs from the state at its start."""


def state_changes_in(turns: Sequence[Turn]) -> tuple[list[TurnStateChanges], list[JsonObject]]:
    """Return each turn's changes with their sensitive values hidden, and JSON from which a redactor can learn those."""
    found: list[TurnStateChanges] = []
    values: list[JsonObject] = []
    for turn in turns:
        changes = []
        for change in differences(turn.state.before, turn.state.after) if turn.state else ():
            concealed, pair = is_concealed(change.path), [change.before, change.after]
            values += [{"secret" if concealed else "value": value} for value in pair]
            before, after = (
                [None if each is None else HIDDEN for each in pair] if concealed else without_sensitive(pair)
            )
            changes.append(replace(change, before=before, after=after))
        if changes:
            found.append(TurnStateChanges(turn.number, changes))
    return found, values


@dataclass
class TrialRecord:
    """What happened in a trial. The defaults describe a trial of which nothing was kept."""

    turns: list[Turn | RemoteTurn] = field(default_factory=list)
    trace: Trace | None = None
    unused_mocks: list[int] = field(default_factory=list)
    """The positions, in the test's `mocks`, of those that answered no call."""
    offered_mock: JsonObject | None = None
    """A mock that would answer the call at which the trial stopped."""
    output: JsonObject | None = None
    """The last turn's output."""
    evaluations: list[LogEntry] = field(default_factory=list)
    state_changes: list[TurnStateChanges] = field(default_factory=list)
    """How each turn that changed the state left it, compared with how it found it."""


@dataclass(slots=True)
class TurnText:
    """What the contact and the agent said in one turn."""

    user: str | None
    replies: list[Reply]


@dataclass(slots=True)
class _Dialogue:
    turns: list[TurnText]


_RECORD = RecordReader(TrialRecord)
_DIALOGUE = RecordReader(_Dialogue)


def read_trial_record(stored: bytes | None) -> TrialRecord:
    return _RECORD.read(loads(stored)) if stored else TrialRecord()


def read_dialogue(stored: bytes | None) -> list[TurnText]:
    """Return only what was said in a trial. Lists of many trials use this, as it is quicker than the whole record."""
    return _DIALOGUE.read(loads(stored)).turns if stored else []
