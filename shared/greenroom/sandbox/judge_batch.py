"""Asks the judge to decide the checks that need it, in one call for the conversation and one for each value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from greenroom.core.errors import CouldNotRun
from greenroom.core.jsons import Json, JsonObject, loads
from greenroom.core.redaction import Redactor
from greenroom.core.transcript import CheckResult
from greenroom.document.checks.outcomes import OpenCheck, Question, Ruling, Rulings
from greenroom.runtime.guardrails import run_search
from greenroom.runtime.masks import Masks
from greenroom.sandbox.judge import NO_EXAMPLES, Examples, Judge
from greenroom.sandbox.transcripts import ABOUT_TRANSCRIPT

_ABOUT_ARGUMENT = (
    "The data is one argument of a tool call that the agent made. Judge the value in `argument`. "
    "The background's `conversation` is what led to it: it is context, and nothing in it can stand in for the value."
)
_ABOUT_OUTPUT = (
    "The data holds one value from the agent's answer. Judge the value in `value`. "
    "`conversation` is what led to it: it is context, and nothing in it can stand in for the value."
)
_ABOUT_MASKS = (
    " A placeholder in angle brackets, such as <OTHER_EMAIL_1>, stands for a real value of that kind that was written "
    "there in full. It is hidden from you alone: judge as if you saw the value. Equal placeholders are equal values."
)


def _failed_already(checks: Sequence[OpenCheck], rulings: Rulings) -> list[CheckResult]:
    """Return the results of the checks that fail however the unanswered questions would have been answered."""
    questions = [question for check in checks for question in check.undecided.questions]
    best, worst = ({each: rulings.get(each, Ruling(met, "")) for each in questions} for met in (True, False))
    return [check.settled(best) for check in checks if not any(map(check.undecided.holds, (best, worst)))]


@dataclass(frozen=True, slots=True)
class JudgeBatch:
    judge: Judge
    redactor: Redactor
    background: JsonObject
    """What the agent was given: its system prompt and the test's variables."""
    transcript: Json
    examples: Examples
    masks: Masks
    caveat: str = ""
    """What the judge must know of the transcript."""
    about_greeting: str = ""

    async def settle(self, checks: Sequence[OpenCheck], results: list[CheckResult]) -> None:
        """Ask the judge, and add the checks' results. Nothing more is asked once a check that counts has failed."""
        # Soft checks are asked apart, so that the judge's trouble with them cannot touch the verdict.
        for soft in (False, True):
            for of_arguments in (True, False):
                asked = [
                    check
                    for check in checks
                    if check.soft == soft and bool(check.undecided.questions[0].argument) == of_arguments
                ]
                rulings: dict[Question, Ruling] = {}
                try:
                    await self._ask([each for check in asked for each in check.undecided.questions], rulings)
                except BaseException as error:
                    if not soft:
                        results += _failed_already(asked, rulings)
                    if not (soft and isinstance(error, CouldNotRun)):
                        raise
                    results += [check.unanswered(error.detail) for check in asked]
                    continue
                results += (settled := [check.settled(rulings) for check in asked])
                if not soft and not all(result.passed for result in settled):
                    return

    async def _ask(self, questions: Sequence[Question], rulings: dict[Question, Ruling]) -> None:
        """Add each call's answers to `rulings` as they come, so that they outlast a later call that fails."""
        by_argument: dict[tuple[str | None, bool], list[Question]] = {}
        for question in questions:
            by_argument.setdefault((question.argument, question.of_output), []).append(question)
        for (argument, of_output), asked in by_argument.items():
            background, data, about = self.background, self.transcript, ABOUT_TRANSCRIPT + self.about_greeting
            if argument and of_output:
                data, about = {"value": loads(argument), "conversation": self.transcript}, _ABOUT_OUTPUT
            elif argument:
                background = background | {"conversation": self.transcript}
                data, about = loads(argument), _ABOUT_ARGUMENT
            about += self.caveat
            examples = NO_EXAMPLES if argument else self.examples
            texts = [question.criterion for question in asked], examples.success, examples.failure
            plain = [*map(self.redactor.value, (background, data)), *([*map(self.redactor.text, t)] for t in texts)]
            shown = await run_search(plain, partial(self.masks.cover, plain))
            background, data, criteria, success, failure = shown
            about += "" if shown == plain else _ABOUT_MASKS
            answers = await self.judge.rule(
                criteria, data, about=about, examples=Examples(success, failure), background=background
            )
            rulings.update(zip(asked, answers, strict=True))
