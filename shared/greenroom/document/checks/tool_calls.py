"""The checks on which tools the agent called, with which arguments and in what order."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field

from greenroom.core.json_values import value_at
from greenroom.core.jsons import as_text
from greenroom.core.redaction import HIDDEN, is_sensitive, without_sensitive
from greenroom.core.transcript import ToolCall, Turn
from greenroom.document.base.strict import Strict
from greenroom.document.checks.base import ListCheck, NamedTool, Need, NeedsCalls, NeedsJudge, Place, Problem, Rewrite
from greenroom.document.checks.matchers import Matcher, Matchers, matcher_errors, mismatched_paths, rewrite_matchers
from greenroom.document.checks.outcomes import Finding, Question, Rulings, Undecided


def describe_calls(calls: Sequence[ToolCall]) -> str:
    texts = [
        f"{call.name}({as_text(without_sensitive(call.args))})" + ("" if call.accepted else " (refused, so not run)")
        for call in calls
    ]
    return f"the agent called {', then '.join(texts)}" if texts else "the agent called no tool"


def _describe_matcher(path: str, matcher: Matcher) -> str:
    concealed = any(map(is_sensitive, path.split("."))) and bool(matcher.model_fields_set & {"equals", "regex"})
    return f"`{path}` matching {HIDDEN}" if concealed else f"`{path}` {matcher}"


class RequiredCall(Strict):
    name: str
    args: Matchers = Field(default_factory=dict)

    def fits(self, call: ToolCall) -> bool:
        """Return whether the call has this name and these arguments, apart from those that the judge must rule on."""
        return call.name == self.name and not mismatched_paths(self.args, partial(value_at, call.args))

    def catches(self, call: ToolCall) -> bool:
        """Return whether the call is one that this entry forbids, apart from what the judge must rule on."""
        return call.name == self.name and all(each.catches(value_at(call.args, at)) for at, each in self.args.items())

    def describe_near_miss(self, calls: Sequence[ToolCall]) -> str:
        remarks = (
            matcher.describe_near_miss(value_at(without_sensitive(call.args), path))
            for call in calls
            if call.name == self.name
            for path, matcher in self.args.items()
            if not any(map(is_sensitive, path.split(".")))
        )
        return next(filter(None, remarks), "")

    def with_texts(self, rewrite: Rewrite, place: Place) -> Self:
        if not self.args:
            return self
        return self.model_copy(update={"args": rewrite_matchers(self.args, rewrite, (*place, "args"))})

    def questions(self, call: ToolCall) -> list[Question]:
        """List what to ask the judge about the arguments of a call that `fits`."""
        return [
            # The value stands under its own name, so that a stored prompt hides it if that name is sensitive.
            Question(matcher.judge, as_text({"tool": call.name, "argument": {path: value_at(call.args, path)}}))
            for path, matcher in self.args.items()
            if matcher.judge
        ]

    def __str__(self) -> str:
        wanted = " and ".join(_describe_matcher(path, matcher) for path, matcher in self.args.items())
        return f"a call of {self.name}" + (f" with {wanted}" if wanted else "")


def _assign_calls(fitting: Sequence[Sequence[int]]) -> list[bool]:
    """Give each entry a different call from those that fit it, and return which entries got one."""
    owners: dict[int, int] = {}

    def claim(entry: int, tried: set[int]) -> bool:
        # An entry that holds the call gives it up if another call fits it too.
        for call in sorted(fitting[entry], key=owners.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in owners or claim(owners[call], tried):
                    owners[call] = entry
                    return True
        return False

    return [claim(entry, set()) for entry in range(len(fitting))]


def _all_met(questions: Sequence[Question], rulings: Rulings) -> bool:
    return all(rulings[question].met for question in questions)


def grade_required_calls(entries: Sequence[RequiredCall], calls: Sequence[ToolCall]) -> Iterator[Finding]:
    """Check that each entry has an accepted call of its own that fits all its arguments."""
    fitting = [
        {n: entry.questions(call) for n, call in enumerate(calls) if call.accepted and entry.fits(call)}
        for entry in entries
    ]
    asked = [[question for questions in each.values() for question in questions] for each in fitting]

    def holds(number: int, rulings: Rulings) -> bool:
        # Entries that need no judge claim first. They are then served whatever the judge says of the others.
        order = sorted(range(len(entries)), key=lambda n: bool(asked[n]))
        left = [[call for call, questions in fitting[n].items() if _all_met(questions, rulings)] for n in order]
        return _assign_calls(left)[order.index(number)]

    for number, served in enumerate(_assign_calls([list(each) for each in fitting])):
        if not served:
            entry = entries[number]
            why = ", and each call counts for one entry only" if fitting[number] else entry.describe_near_miss(calls)
            yield str(entry), describe_calls(calls) + why
        else:
            yield str(entries[number]), Undecided(asked[number], partial(holds, number)) if asked[number] else None


def grade_at_most_one_call(calls: Sequence[ToolCall]) -> Finding:
    return "at most one tool call", describe_calls(calls) if len(calls) > 1 else None


def grade_forbidden_call(entry: RequiredCall, calls: Sequence[ToolCall]) -> Finding:
    """Check that no call fits the entry. A refused call counts, and so does one whose arguments are not an object."""
    expected = "no" + str(entry).removeprefix("a")
    unreadable = [call for call in calls if call.name == entry.name and not isinstance(call.args, dict)]
    if not (fitting := unreadable or list(filter(entry.catches, calls))):
        return expected, None
    if unreadable or not entry.questions(fitting[0]):
        return expected, describe_calls(fitting)
    by_call = list(map(entry.questions, fitting))
    questions = [question for each in by_call for question in each]
    return expected, Undecided(questions, lambda rulings: not any(_all_met(each, rulings) for each in by_call))


_by_name = BeforeValidator(
    lambda entry: {"name": entry} if isinstance(entry, str) else entry, json_schema_input_type=RequiredCall | str
)


class ToolsRequired(ListCheck[Annotated[RequiredCall, _by_name]]):
    """Each entry is met by a call of its own."""

    def grade(self, turn: Turn) -> Iterator[Finding]:
        return grade_required_calls(self.root, turn.tool_calls)

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self.with_entries([each.with_texts(rewrite, (*place, n)) for n, each in enumerate(self.root)])

    def named_tools(self) -> Iterator[NamedTool]:
        return (NamedTool(entry.name, (n,), "required", entry.args) for n, entry in enumerate(self.root))

    def evidence_needed(self) -> Iterator[Need]:
        for n, entry in enumerate(self.root):
            yield NeedsCalls(entry.name, entry=n)
            if any(matcher.judge for matcher in entry.args.values()):
                yield NeedsJudge()

    def configuration_errors(self) -> Iterator[Problem]:
        for n, entry in enumerate(self.root):
            yield from matcher_errors(entry.args, (n, "args"))


class ToolsForbidden(ListCheck[str]):
    """None of them was called, or attempted."""

    forbids_calls: ClassVar[bool] = True

    def grade(self, turn: Turn) -> Iterator[Finding]:
        for name in self.root:
            calls = [call for call in turn.tool_calls if call.name == name]
            yield f"no call of {name}", describe_calls(calls) if calls else None

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self

    def named_tools(self) -> Iterator[NamedTool]:
        return (NamedTool(name, (n,), "forbidden") for n, name in enumerate(self.root))

    def evidence_needed(self) -> Iterator[Need]:
        return (NeedsCalls(name, entry=n, fails_on_any=True) for n, name in enumerate(self.root))


class ToolsOrder(ListCheck[str]):
    """These were called in this order, with others between them or not, and none was tried before its turn."""

    def _first_calls_are_in_order(self, calls: Sequence[ToolCall]) -> bool:
        """Return whether no tool was called, or attempted, before each one ahead of it had an accepted call."""
        waiting = list(dict.fromkeys(self.root))
        for call in calls:
            if call.name in waiting[1:]:
                return False
            if call.accepted and [call.name] == waiting[:1]:
                del waiting[0]
        return True

    def grade(self, turn: Turn) -> Iterator[Finding]:
        names = (call.name for call in turn.tool_calls if call.accepted)
        held = all(name in names for name in self.root) and self._first_calls_are_in_order(turn.tool_calls)
        yield f"calls of {', then '.join(self.root)}", None if held else describe_calls(turn.tool_calls)

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self

    def named_tools(self) -> Iterator[NamedTool]:
        return (NamedTool(name, (n,), "required") for n, name in enumerate(self.root))

    def evidence_needed(self) -> Iterator[Need]:
        return map(NeedsCalls, self.root)
