"""Finds a turn's output: the object that an `output_schema` asks for, or else its text."""

import re

from greenroom.core.jsons import JsonObject
from greenroom.core.transcript import Turn
from greenroom.document.agent.agent import Agent
from greenroom.runtime.http import json_in

_FENCED = re.compile(r"```(?:json)?(.*)```", re.I | re.S)


def object_in(text: str) -> JsonObject | None:
    """Return the object that is the whole text, if any. A model asked in words often puts it in a code fence."""
    fenced = _FENCED.fullmatch(text.strip())
    try:
        value = json_in((fenced[1] if fenced else text).encode(errors="backslashreplace"))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def output_of(agent: Agent, turn: Turn) -> JsonObject:
    """Return what evaluations' paths select from. It has no `body` where the schema was not met."""
    if agent.output_schema is None:
        return {"body": {"text": "\n\n".join(reply.text for reply in turn.replies)}}
    return {} if turn.output is None else {"body": turn.output}
