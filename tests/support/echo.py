"""An agent whose model repeats the user, for tests that care about verdicts and not about conversations."""

import asyncio

from tests.support.providers import Raw, Reply


class Echo:
    """Answers with what the user said, or with the next of `script[said]`. `hold` is answered after `let_go()`."""

    def __init__(self, provider):
        self.provider = provider
        self.script = {}
        self._going = asyncio.Event()
        provider.answers = [self._answer]

    async def _answer(self, received):
        said = received.body["messages"][-1]["content"]
        if said == "hold":
            await self._going.wait()
        if said == "refused":
            return Raw(401, {"error": {"message": "Incorrect API key"}})
        return Reply(self.script[said].pop(0) if self.script.get(said) else said)

    def let_go(self):
        self._going.set()

    async def holding(self):
        await self.provider.until(lambda: any(b'"hold"' in each.data for each in self.provider.received))

    def agent(self, *tests, prompt="Repeat.", **model):
        """A test given as a word says that word and expects it back."""
        tests = [saying(test) if isinstance(test, str) else test for test in tests]
        return {"model": self.provider.model(**model), "system_prompt": prompt, "context": False, "tests": tests}


def saying(word, expected=None, **fields):
    return {"name": word, "turns": [{"user": word, "expect": {"reply_match": [f"^{expected or word}$"]}}], **fields}
