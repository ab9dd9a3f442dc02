"""Provides an agent whose prompt decides how well it answers, so that a release and a draft can differ."""

import asyncio
from collections import Counter

from tests.support.echo import echo_test
from tests.support.judges import answer_by_role
from tests.support.providers import Raw, Reply

GATE = {"against_live": {"max_drop": 0.4, "repeat": 10}}


class PromptDrivenModel:
    """A stand-in model that repeats the user, unless the system prompt is in one of three sets.

    With a prompt in `sloppy` it repeats the user only one time in five. With one in `refused` it answers 401. With one
    in `held` it waits for the event `going`.
    """

    def __init__(self, provider):
        self.provider, self.sloppy, self.refused, self._calls = provider, {"sloppy"}, set(), Counter()
        self.held, self.going = set(), asyncio.Event()
        provider.answers = [answer_by_role(self._answer)]

    async def _answer(self, received):
        prompt, *_, said = (message["content"] for message in received.body["messages"])
        if prompt in self.held:
            await self.going.wait()
        if prompt in self.refused:
            return Raw(401, {"error": {"message": "Incorrect API key"}})
        self._calls[prompt, said] += 1
        return Reply("Eh?" if prompt in self.sloppy and self._calls[prompt, said] % 5 != 1 else said)

    def agent(self, prompt, *tests, gate=GATE, **model):
        tests = [echo_test(each, min_pass_rate=0.1) if isinstance(each, str) else each for each in tests or "ab"]
        document = {"model": self.provider.model(**model), "system_prompt": prompt, "context": False, "tests": tests}
        return document | ({"gate": gate} if gate else {})
