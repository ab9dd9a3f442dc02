"""The record that is stored for a trial, and the functions that read it back."""

from dataclasses import dataclass, field

from greenroom.core.jsons import JsonObject, loads
from greenroom.core.records import RecordReader
from greenroom.core.transcript import RemoteTurn, Reply, Trace, Turn
from greenroom.sandbox.evaluator import LogEntry


@dataclass(frozen=True)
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
