"""The company's own scorer, as a trial is handed it."""

from typing import Protocol

from greenroom.core.jsons import JsonObject
from greenroom.document.questions import Ruling


class Scorer(Protocol):
    async def score(self, url: str, call: JsonObject) -> Ruling:
        """CouldNotRun unless the scorer gives a clear answer."""
        ...
