"""A document as the text of an agent file."""

import io
import json
from pathlib import Path
from typing import Any

from greenroom.cli.exits import BAD_INPUT, Stop
from greenroom.cli.sources import is_yaml
from greenroom.core.errors import BadInput
from greenroom.core.jsons import JsonObject, dumps
from greenroom.core.reading import read_yaml


def _text(representer: Any, text: str) -> Any:
    in_lines = "\n" in text and text.replace("\n", "").isprintable()
    style = "|" if in_lines else None if text.isprintable() else '"'
    return representer.represent_scalar("tag:yaml.org,2002:str", text, style=style)


def _as_yaml(document: JsonObject) -> bytes:
    from ruamel.yaml import YAML

    writer, written = YAML(pure=True), io.BytesIO()
    writer.width = 1_000_000
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.representer.add_representer(str, _text)
    writer.dump(document, written)
    return written.getvalue()


def written_for(file: Path, document: JsonObject) -> bytes:
    """It reads back as the very same document, so the content hash holds."""
    if not is_yaml(file):
        return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")
    body = _as_yaml(document)
    try:
        if dumps(read_yaml(body).value) == dumps(document):
            return body
    except BadInput:
        pass
    raise Stop(BAD_INPUT, "YAML cannot hold this document exactly. Write it to a .json file.")
