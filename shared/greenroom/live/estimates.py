"""Estimates what a model call may spend, before it is made. Too high only makes calls wait; too low overspends."""

from dataclasses import dataclass

from greenroom.core.jsons import dumps
from greenroom.core.messages import to_wire
from greenroom.outbound.catalog import Listing
from greenroom.runtime.model import ModelRequest
from greenroom.store.companies.budgets import Amount

FIRST_ANSWER_TOKENS = 65_536
LEAST_ANSWER_TOKENS = 4096
_BYTES_A_TOKEN = 3


def input_tokens_of(request: ModelRequest) -> int:
    return len(dumps([to_wire(request.messages), to_wire(request.tools), request.response_schema])) // _BYTES_A_TOKEN


@dataclass(slots=True)
class Estimator:
    """Estimates one model's spending. A short answer says little of the next, so estimates fall slowly, and not far."""

    listing: Listing
    max_tokens: int | None
    first_answer_tokens: int
    _answers: int = 0
    _longest: int = 0

    def estimate(self, input_tokens: int) -> Amount:
        answer = max(LEAST_ANSWER_TOKENS, self.first_answer_tokens // (self._answers + 1))
        if self.max_tokens:
            answer = self.max_tokens if self._answers else max(answer, self.max_tokens)
        answer = max(answer, 2 * self._longest)
        return Amount(input_tokens + answer, self.listing.cost(input_tokens, answer, 0, 0) or 0.0)

    def learn(self, input_tokens: int, tokens: int) -> None:
        """Adjust the estimate after a call. Whatever it spent beyond its estimated input counts as its answer."""
        self._answers += 1
        self._longest = max(self._longest, tokens - input_tokens)
