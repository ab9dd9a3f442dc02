"""Declares the arguments that several commands share, and works out which agent they name."""

from pathlib import Path
from typing import Annotated

import typer

from greenroom.cli.agent_files.read_write import SUFFIXES, agent_name_for, looks_like_file
from greenroom.cli.agent_files.source import AgentSource
from greenroom.cli.exits import BAD_INPUT, CommandError

SourceArgument = Annotated[
    str | None,
    typer.Argument(metavar="[FILE|AGENT]", help="An agent file, or a saved agent's name.  [default: the file here]"),
]
AgentOption = Annotated[
    str | None, typer.Option("--agent", help="The agent's name.  [default: NAME, of NAME.agent.yaml or NAME.yaml]")
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def _find_agent_file() -> str:
    """Return the only agent file in the current folder."""
    found = sorted(str(file) for end in SUFFIXES for start in ("*.", "") for file in Path().glob(f"{start}agent{end}"))
    if not found:
        raise CommandError(
            BAD_INPUT, "There is no agent file here. Name a file or a saved agent, or run `greenroom init`."
        )
    if len(found) > 1:
        raise CommandError(BAD_INPUT, f"There are several agent files here. Name one: {', '.join(found)}")
    return found[0]


def resolve_source(file_or_agent: str | None, agent: str | None) -> AgentSource:
    """Return the file or saved agent that the arguments name, without reading any file.

    `--agent` alone means the saved agent, and no argument means the agent file in the current folder.
    """
    file_or_agent = file_or_agent or agent or _find_agent_file()
    if looks_like_file(file_or_agent):
        return AgentSource(agent or agent_name_for(Path(file_or_agent)), Path(file_or_agent))
    if agent not in (None, file_or_agent):
        raise CommandError(
            BAD_INPUT, f"`{file_or_agent}` is not a .yaml or .json file, so it names an agent, and so does --agent."
        )
    return AgentSource(file_or_agent)
