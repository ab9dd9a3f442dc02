"""Reads a stored record back into the dataclasses that it was written from.

A few values may not fit their fields: a long list is shortened, a mask may hide a count, and records that earlier
versions stored can have a secret hidden in a count or in the name of a field.
"""

from typing import Generic, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from greenroom.core.jsons import Json, JsonObject
from greenroom.core.redaction import HIDDEN

T = TypeVar("T")


class RecordReader(Generic[T]):
    """Builds one kind of record from what `jsons.loads` gave. Pydantic's own JSON parser refuses some users' text."""

    def __init__(self, kind: type[T]) -> None:
        self._adapter = TypeAdapter(kind)

    def read(self, record: JsonObject) -> T:
        try:
            return self._adapter.validate_python(record)
        except ValidationError as error:
            for fault in error.errors(include_url=False):
                _repair(record, fault)
        return self._adapter.validate_python(record)


def _repair(record: JsonObject, fault: ErrorDetails) -> None:
    """Make a value fit its field again, in place, if redaction or shortening is why it does not."""
    # Pydantic's location also names the class that it tried for a union.
    *path, last = (step for step in fault["loc"] if not str(step)[0].isupper())
    parent: Json = record
    for step in path:
        parent = parent[step]
    if fault["type"] == "missing":
        # A secret that was part of the field's name was hidden there too.
        for key in [key for key in parent if HIDDEN in key]:
            parent[last] = parent.pop(key)
    elif isinstance(parent, list):
        # A list that was shortened ends with a note in place of the other items.
        if last == len(parent) - 1 and isinstance(parent[-1], str):
            parent.pop()
    elif fault["type"] == "int_parsing":
        # A count that equalled a secret or a masked value was replaced by text.
        parent[last] = 0
