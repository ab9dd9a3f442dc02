"""What a command is about: an agent file, or an agent that the server has saved."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from greenroom.cli.client import Refused, path_of
from greenroom.cli.exits import BAD_INPUT, Stop
from greenroom.cli.places import lines_of
from greenroom.core import limits
from greenroom.core.errors import BadInput, Fault
from greenroom.core.jsons import JsonObject
from greenroom.core.reading import read_json, read_yaml

SUFFIXES = (".yaml", ".yml", ".json")
_OPTIONS = ("only", "folder", "dataset", "repeat", "release")

SourceArgument = Annotated[
    str | None,
    typer.Argument(metavar="[FILE|AGENT]", help="An agent file, or a saved agent's name.  [default: the file here]"),
]
AgentOption = Annotated[
    str | None, typer.Option("--agent", help="The agent's name.  [default: NAME, of NAME.agent.yaml or NAME.yaml]")
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def is_file(given: str) -> bool:
    return given.lower().endswith(SUFFIXES) or "/" in given


def is_yaml(file: Path) -> bool:
    return file.suffix.lower() != ".json"


def read_file(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            body = opened.read(limits.REQUEST_BYTES + 1)
    except OSError as error:
        raise Stop(BAD_INPUT, f"Cannot read {file}: {error.strerror}.") from None
    if len(body) > limits.REQUEST_BYTES:
        raise Stop(BAD_INPUT, f"{file} is over the limit of {limits.REQUEST_BYTES // limits.MIB} MiB.")
    return body


def write_file(file: Path, body: bytes, *, overwrite: bool = True) -> None:
    try:
        with file.open("wb" if overwrite else "xb") as opened:
            opened.write(body)
    except FileExistsError:
        raise Stop(BAD_INPUT, f"{file} already exists, and was left as it is.") from None
    except OSError as error:
        raise Stop(BAD_INPUT, f"Cannot write {file}: {error.strerror}.") from None


@dataclass(frozen=True)
class Source:
    agent: str
    file: Path | None = None
    body: bytes = b""
    document: JsonObject | None = None
    """None where the saved draft is meant."""

    @property
    def as_typed(self) -> str:
        """The arguments that name it, for a command to suggest."""
        if self.file is None:
            return shlex.quote(self.agent)
        return shlex.join([str(self.file), *([] if name_of(self.file) == self.agent else ["--agent", self.agent])])

    def path(self, *parts: str) -> str:
        return path_of("agents", self.agent, *parts)

    def located(self, faults: Sequence[Fault], kind: str = "error") -> list[str]:
        """Each fault as `file:line: kind: pointer: message`, or under the option that it is about."""
        pointers = [re.sub("^/document(?=/|$)", "", fault.pointer) for fault in faults]
        lines = lines_of(self.body, is_yaml(self.file), pointers) if self.file else {}
        told, was_sent = [], self.document is not None or self.file is None
        for fault, pointer in zip(faults, pointers, strict=True):
            if was_sent and (option := f"{fault.pointer}/".split("/")[1]) in _OPTIONS:
                told.append(f"--{option}: {fault.message}")
                continue
            # A syntax error has no pointer, and names its own line.
            syntax = None if pointer else re.search(r"(?:, at line|^Line) (\d+)", fault.message)
            place = f"{self.file}:{syntax[1] if syntax else lines[pointer]}" if self.file else self.agent
            message = re.sub(r"^The body\b", "The file", fault.message)
            told.append(f"{place}: {kind}: {f'{pointer}: ' if pointer else ''}{message}")
        if kind == "error" and any(fault.pointer.endswith("model/credential") for fault in faults):
            told.append("To store a model's key: greenroom secrets set NAME --endpoint PROVIDER")
        return told

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Within it, the server's faults are told by file and line."""
        try:
            yield
        except Refused as refusal:
            if not refusal.faults:
                raise
            raise Stop(BAD_INPUT, *self.located(refusal.faults)) from None


def name_of(file: Path) -> str:
    return file.stem.removesuffix(".agent")


def _the_file_here() -> str:
    found = sorted(str(file) for end in SUFFIXES for start in ("*.", "") for file in Path().glob(f"{start}agent{end}"))
    if not found:
        raise Stop(BAD_INPUT, "There is no agent file here. Name a file or a saved agent, or run `greenroom init`.")
    if len(found) > 1:
        raise Stop(BAD_INPUT, f"There are several agent files here. Name one: {', '.join(found)}")
    return found[0]


def named(given: str | None, agent: str | None) -> Source:
    """Reads no file. `--agent` alone means the saved agent."""
    given = given or agent or _the_file_here()
    if is_file(given):
        return Source(agent or name_of(Path(given)), Path(given))
    if agent not in (None, given):
        raise Stop(BAD_INPUT, f"`{given}` is not a .yaml or .json file, so it names an agent, and so does --agent.")
    return Source(given)


def opened(source: Source) -> Source:
    """With its file read, by the reader that the server uses."""
    if source.file is None:
        return source
    unread = Source(source.agent, source.file, read_file(source.file))
    try:
        parsed = (read_yaml if is_yaml(source.file) else read_json)(unread.body)
    except BadInput as error:
        raise Stop(BAD_INPUT, *unread.located(error.faults)) from None
    # Sent as null, an empty file would stand for the saved draft.
    if not isinstance(parsed.value, dict):
        raise Stop(BAD_INPUT, f"{source.file}:1: error: An agent file holds one object, with at least a `model`.")
    if parsed.faults:
        raise Stop(BAD_INPUT, *unread.located(parsed.faults))
    return Source(source.agent, source.file, unread.body, parsed.value)
