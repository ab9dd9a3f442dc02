"""What a request says that its route would not act on. It is refused, since a 200 would read as "done"."""

from collections.abc import Callable, Iterator
from typing import Any, get_origin

from fastapi import Request, params
from fastapi.dependencies.utils import get_dependant, get_flat_params

from greenroom.core.errors import BadInput, Fault, did_you_mean, pointer_to

_MOST_SHOWN = 20


class Strays:
    """Learns from an endpoint's signature which query parameters and headers it reads."""

    def __init__(self, method: str, path: str, endpoint: Callable[..., Any]) -> None:
        fields = get_flat_params(get_dependant(path=path, call=endpoint))
        self._parameters = [field.alias for field in fields if isinstance(field.field_info, params.Query)]
        self._lists = {field.alias for field in fields if get_origin(field.field_info.annotation) is list}
        self.headers_read = {
            field.name.replace("_", "-") for field in fields if isinstance(field.field_info, params.Header)
        }
        self._ignores_if_match = method != "GET" and "if-match" not in self.headers_read

    def refuse(self, request: Request) -> None:
        if faults := list(self._faults(request)):
            raise BadInput("invalid_request", faults)

    def _faults(self, request: Request) -> Iterator[Fault]:
        if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
            yield Fault("", "The address holds a NUL character.")
        query = request.query_params
        for name in list(query)[:_MOST_SHOWN]:
            if name not in self._parameters:
                hint = did_you_mean(name, self._parameters)
                yield Fault(pointer_to(name), f"This call has no such query parameter.{hint}")
            elif len(query.getlist(name)) > 1 and name not in self._lists:
                yield Fault(pointer_to(name), "This query parameter is given twice, so one value would be lost.")
        if self._ignores_if_match and "if-match" in request.headers:
            yield Fault("", "This call does not support `If-Match`, so it would protect nothing. Leave it out.")
