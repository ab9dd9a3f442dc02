"""Gathers what the judge is shown of a trial: the conversation, and what the agent was given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from greenroom.core.jsons import JsonObject
from greenroom.core.redaction import without_sensitive
from greenroom.core.transcript import Reply, Turn
from greenroom.document.base.templates import Variables
from greenroom.document.tests.kinds import BaseTest, NextReply, Simulation
from greenroom.runtime.masks import Masks
from greenroom.runtime.turn_context import TurnContext
from greenroom.sandbox.judge import NO_EXAMPLES, Examples, Judge
from greenroom.sandbox.judge_batch import JudgeBatch
from greenroom.sandbox.transcripts import ABOUT_GREETING, about_unseen_calls, happened_in, recalled
from greenroom.sandbox.trial_context import TrialContext

_LONGEST_REPEATED_VALUE = 200


@dataclass(frozen=True, slots=True)
class JudgeInputs:
    test: BaseTest
    context: TurnContext
    turns: Sequence[Turn]
    greetings: Mapping[int, Reply]
    turns_judged: int
    """How many of the last turns are judged. The others are history."""

    def batch(self, trial_context: TrialContext, masks: Masks) -> JudgeBatch:
        test, context = self.test, self.context
        name = test.judge_model_name if isinstance(test, Simulation) else None
        examples = (
            Examples(test.success_examples, test.failure_examples) if isinstance(test, NextReply) else NO_EXAMPLES
        )
        return JudgeBatch(
            judge=Judge(trial_context.helper_model("judge", context.trace.exchanges, name)),
            # A variable with a name like `api_key` is a secret, in the prompt that it fills and wherever else it shows.
            redactor=trial_context.redactor.concealing([], given=list(context.variables.layers)),
            background=self._background(),
            transcript=self._transcript(),
            examples=examples,
            masks=masks,
            caveat=about_unseen_calls(self.turns),
            about_greeting=ABOUT_GREETING if self.turns[-self.turns_judged].number in self.greetings else "",
        )

    def _background(self) -> JsonObject:
        prompt = self.context.written_prompt()
        variables = without_sensitive(self.test.variables_over(Variables()).merged())
        shown = [prompt, *(turn.user or "" for turn in self.turns)]
        for name, value in variables.items():
            # A long value, such as a document, is not paid for twice.
            if isinstance(value, str) and len(value) > _LONGEST_REPEATED_VALUE and any(value in each for each in shown):
                variables[name] = "[a long text, given in full in the system prompt or in a user's message]"
        return {name: value for name, value in (("system_prompt", prompt), ("variables", variables)) if value}

    def _transcript(self) -> JsonObject:
        now, judged = self.context.now(), self.turns[-self.turns_judged :]
        history = [*self._greeting_of(0), *recalled(self.test.past)]
        for turn in self.turns[: -self.turns_judged]:
            history += [*self._greeting_of(turn.number), *happened_in([turn])]
        return {
            "time": f"{now:%A}, {now.isoformat(timespec='seconds')}",
            "contact": self.test.contact.model_dump(),
            "history": history + [entry | {"greeting": True} for entry in self._greeting_of(judged[0].number)],
            "transcript": list(happened_in(judged)),
        }

    def _greeting_of(self, number: int) -> list[JsonObject]:
        return [{"role": "agent", "text": self.greetings[number].text}] if number in self.greetings else []
