"""Loads the example agent for the demo and the tests."""

import json
from pathlib import Path

from greenroom.core.jsons import JsonObject


def support_agent() -> JsonObject:
    """Return a fresh copy of support.json."""
    document: JsonObject = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return document
