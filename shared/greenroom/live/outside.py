"""Steps that leave Greenroom. This is the only place where a step meets its real secrets."""

from functools import partial

from greenroom.core.jsons import Json
from greenroom.core.redaction import Redactor
from greenroom.document import actions
from greenroom.live.keyring import Keyring
from greenroom.outbound.egress import Egress
from greenroom.runtime.http import send_request
from greenroom.runtime.steps import BuiltStep
from greenroom.runtime.world import StepFailed


class RealOutside:
    def __init__(self, egress: Egress, keyring: Keyring, redactor: Redactor) -> None:
        self._egress = egress
        self._keyring = keyring
        self._redactor = redactor

    async def send(self, step: BuiltStep) -> Json:
        """A server may echo what it was sent, so secrets are taken out of its answer before the model sees it."""
        ready = step.with_secrets(partial(self._keyring.for_step, origin=step.origin))
        step.played.real = True
        try:
            return self._redactor.value(await self._send(ready))
        except StepFailed as failure:
            raise StepFailed(self._redactor.text(failure.detail), self._redactor.value(failure.output)) from None

    async def _send(self, step: BuiltStep) -> Json:
        if step.action == actions.HTTP:
            return await send_request(self._egress.client, step.input_as(actions.Request))
        raise StepFailed(f"`{step.action}` is not supported outside tests yet.")
