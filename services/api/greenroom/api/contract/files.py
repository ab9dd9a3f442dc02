"""This generates the two files of `openapi/`, which the API also serves. `make openapi` runs it to write them."""

import json
import sys
from functools import cache
from pathlib import Path

from greenroom.api.contract.openapi import openapi_document
from greenroom.api.contract.schemas import agent_schema
from greenroom.api.rest.routers import ROUTERS


@cache
def contract_files() -> dict[str, bytes]:
    files = {"openapi.json": openapi_document(ROUTERS), "agent.schema.json": agent_schema()}
    return {name: f"{json.dumps(value, indent=2, ensure_ascii=False)}\n".encode() for name, value in files.items()}


if __name__ == "__main__":
    for name, content in contract_files().items():
        Path(sys.argv[1], name).write_bytes(content)
