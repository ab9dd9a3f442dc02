"""Carries out the `webhook` operator: a signed POST to the company's scorer, which answers `{pass, reason}`."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import httpx
from pydantic import BaseModel, Field, StrictBool, StrictStr
from yarl import URL

from greenroom.core.concurrency import offload
from greenroom.core.errors import CouldNotRun
from greenroom.core.jsons import JsonObject, dumps
from greenroom.core.signing import signed_headers
from greenroom.document.checks.outcomes import Ruling
from greenroom.outbound.egress import DEFAULT_SECONDS, Egress, json_request_headers
from greenroom.runtime.http import json_in
from greenroom.store.base.database import new_id


class _Score(BaseModel):
    passed: StrictBool = Field(alias="pass")
    reason: StrictStr | None = None


@dataclass(frozen=True, slots=True)
class WebhookScorer:
    egress: Egress
    agent_name: str
    signing_secret: Callable[[], Awaitable[str]]

    async def score(self, url: str, call: JsonObject) -> Ruling:
        body = dumps({"agent": self.agent_name} | call)
        signature = signed_headers(await self.signing_secret(), new_id("call"), int(time.time()), body)
        scorer = f"The scorer of `{call['evaluation']}`"
        try:
            answer = await self.egress.fetch("POST", URL(url), json_request_headers(signature), body, DEFAULT_SECONDS)
        except httpx.HTTPError as error:
            raise CouldNotRun("judge", f"{scorer} gave no answer: {error}.") from None
        if not 200 <= answer.status < 300:
            raise CouldNotRun("judge", f"{scorer} answered with the status {answer.status}.")
        try:
            score = _Score.model_validate(await offload(len(answer.body), partial(json_in, answer.body)))
        except ValueError:
            raise CouldNotRun("judge", f'{scorer} must answer {{"pass": true or false, "reason": text}}.') from None
        return Ruling(score.passed, score.reason or "It gave no reason.")
