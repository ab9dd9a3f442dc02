"""This module answers errors in the shape that ElevenLabs' clients read."""

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError

from greenroom.api.problems import problem
from greenroom.api.responses import JsonResponse
from greenroom.api.routing import ApiRoute, Handler
from greenroom.core.errors import BadInput, Conflict, Fault
from greenroom.core.jsons import JsonObject


def _error_detail(fault: Fault, code: str, request: Request) -> JsonObject:
    parts = [part.replace("~1", "/").replace("~0", "~") for part in fault.pointer.split("/")[1:]]
    where = "query" if parts and parts[0] in request.query_params else "body"
    place = [int(part) if part.isdecimal() and len(part) < 10 else part for part in parts]
    return {"loc": [where, *place], "msg": fault.message, "type": code}


class ElevenLabsRoute(ApiRoute):
    """A route that answers bad input with a 422 and a `detail` list, and a conflict with a 400."""

    async def respond(self, request: Request, handle: Handler) -> Response:
        try:
            return await super().respond(request, handle)
        except RequestValidationError as error:
            details = [{key: each[key] for key in ("loc", "msg", "type")} for each in error.errors()]
            return JsonResponse({"detail": details}, 422)
        except BadInput as error:
            return JsonResponse({"detail": [_error_detail(fault, error.code, request) for fault in error.faults]}, 422)
        except Conflict as error:
            # The Python SDK would send the request again on a 409.
            return problem(400, error.code, error.detail, error.facts)
