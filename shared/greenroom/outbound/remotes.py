"""The client of an agent that runs elsewhere. A call may have side effects, so none is ever sent twice."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from time import monotonic

import httpx
from pydantic import ValidationError
from yarl import URL

from greenroom.core import jsons, limits
from greenroom.core.concurrency import offload
from greenroom.core.errors import pointer_to
from greenroom.core.json_values import deeper_than
from greenroom.core.jsons import Json, JsonObject
from greenroom.core.messages import to_wire
from greenroom.core.usage import NOTHING_SPENT, Usage
from greenroom.outbound import failures
from greenroom.outbound.catalog import Listing
from greenroom.outbound.completions import billed_usage, read_completion
from greenroom.outbound.egress import Egress, HttpResponse, json_request_headers
from greenroom.outbound.failures import Failure
from greenroom.runtime.model import Completion, FailedWithReport, ModelRequest, NotReached, RemoteReport

_UNREPORTED = Usage(cost=None)
"""What a remote spends inside cannot be estimated from the size of its answer."""


def _report_in(raw: Json) -> RemoteReport:
    if deeper_than(raw, limits.NESTING):
        raise failures.unusable(f"has a `greenroom` object that is nested over {limits.NESTING} deep")
    try:
        return RemoteReport.model_validate({} if raw is None else raw)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        place = pointer_to("greenroom", *first["loc"])
        raise failures.unusable(f"has a malformed `greenroom` object. {place}: {first['msg']}") from None


def _body(request: ModelRequest) -> bytes:
    body: JsonObject = {"model": "agent", "messages": to_wire(request.messages), "greenroom": request.greenroom}
    if request.tools:
        body["tools"] = to_wire(request.tools)
    if request.response_schema is not None:
        schema = {"name": "answer", "schema": request.response_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return jsons.dumps(body)


@dataclass(frozen=True, slots=True)
class RemoteClient:
    egress: Egress
    address: str
    headers: Mapping[str, str] = field(repr=False)
    redact: Callable[[str], str]

    @property
    def _url(self) -> URL:
        url = URL(self.address)
        is_base = url.path.rstrip("/").endswith("/v1")
        return url.with_path(f"{url.path.rstrip('/')}/chat/completions", keep_query=True) if is_base else url

    async def complete(self, request: ModelRequest) -> Completion:
        began, headers = monotonic(), json_request_headers(self.headers)
        try:
            answer = await self.egress.fetch("POST", self._url, headers, _body(request), request.seconds)
        except httpx.HTTPError as error:
            fault = failures.from_transport(error).could_not_run(None, NOTHING_SPENT)
            if isinstance(error, httpx.ConnectError | httpx.ProxyError | httpx.LocalProtocolError):
                raise NotReached(fault.cause, fault.detail, lasting=fault.lasting) from None
            raise fault from None
        return await offload(len(answer.body), partial(self._read, answer, monotonic() - began))

    def _read(self, answer: HttpResponse, seconds: float) -> Completion:
        try:
            body = jsons.loads(answer.body)
        except ValueError:
            body = None
        usage = billed_usage(body, Listing()) if isinstance(body, dict) else NOTHING_SPENT
        try:
            if answer.status != 200 or not isinstance(body, dict) or body.get("error"):
                # The words of an error may be those of the remote's own provider, so only the status is believed.
                lasting = answer.status in (401, 403, 404, 405) or 300 <= answer.status < 400
                raise replace(failures.from_response(answer), kind="lasting" if lasting else "final")
            completion, report = read_completion(body, 0, Listing(), seconds), _report_in(body.get("greenroom"))
        except Failure as failure:
            reason = failure.reason.replace("The provider", "The remote", 1).replace("`base_url`", "the address")
            # Any other refusal of a long request may come after the remote has acted, so it is not sent again.
            fault = replace(failure, reason=self.redact(reason), too_long=answer.status == 413).could_not_run(
                None, usage
            )
            if isinstance(body, dict) and body.get("greenroom") is not None:
                with suppress(Failure):  # A malformed report must not hide the error that it came with.
                    fault = FailedWithReport(fault, _report_in(body["greenroom"]))
            raise fault from None
        # Provider fields are not echoed: they would go back unmasked, and a remote keeps its own.
        return replace(completion, usage=usage if usage.tokens else _UNREPORTED, report=report, echo={})
