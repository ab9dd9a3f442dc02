"""`chat`: in the sandbox, or on request with the live release."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from secrets import token_hex
from typing import Annotated

import typer

from greenroom.cli.client import Client, connect
from greenroom.cli.exits import BAD_INPUT, FAILED, Stop
from greenroom.cli.sources import AgentOption, Source, SourceArgument, named, opened
from greenroom.cli.terminal import note, quote
from greenroom.cli.transcripts import show_answer, show_offered_mock
from greenroom.core.jsons import JsonObject

app = typer.Typer()

Speaker = Callable[[str], bool]
"""Sends one message and shows the answer. False where the turn went wrong."""


def _in_sandbox(client: Client, source: Source) -> Speaker:
    history: list[JsonObject] = []

    def speak(text: str) -> bool:
        request = {"text": text, "history": history, "document": source.document}
        with source.locating():
            answer = client.call("POST", source.path("playground"), request)
        if answer.get("not_sealed") and not history:
            note(answer["not_sealed"])
        history[:] = answer["history"]
        if answer["turn"]:
            show_answer(answer["turn"])
        if answer["reason"]:
            quote("failed", answer["reason"], "red")
        show_offered_mock(answer["offered_mock"])
        return bool(answer["status"] == "passed")

    return speak


def _in_production(client: Client, source: Source, contact: str) -> Speaker:
    def speak(text: str) -> bool:
        move = {"tap": text.removeprefix("/tap ")} if text.startswith("/tap ") else {"text": text}
        answer = client.call("POST", source.path("messages"), {"contact": {"id": contact}} | move)
        quote("release", str(answer["release"] or "none yet: the draft answers"))
        show_answer(answer)
        return not answer["errors"]

    return speak


def _typed_lines() -> Iterator[str]:
    with suppress(EOFError):
        while True:
            if line := input("       you | " if sys.stdin.isatty() else "").strip():
                yield line


@app.command()
def chat(
    given: SourceArgument = None,
    agent: AgentOption = None,
    message: Annotated[
        list[str] | None, typer.Option("--message", "-m", help="Send this and exit. Repeatable.")
    ] = None,
    production: Annotated[
        bool, typer.Option("--production", help="Talk to the live release. Tools really run.")
    ] = False,
    contact: Annotated[
        str | None, typer.Option(help="With --production, the contact's id.  [default: a new one]")
    ] = None,
) -> None:
    """Talk to an agent in the sandbox, or to its live release."""
    source = named(given, agent)
    if production:
        speak = _in_production(connect(), source, contact or f"cli-{token_hex(6)}")
    elif contact:
        raise Stop(BAD_INPUT, "--contact goes with --production.")
    else:
        source = opened(source)
        speak = _in_sandbox(connect(), source)
    if not message and sys.stdin.isatty():
        note(f"Talking to {source.agent} in {'production' if production else 'the sandbox'}. Ctrl-D ends it.")
    went_well = [speak(text) for text in message or _typed_lines()]
    if not went_well and not sys.stdin.isatty():
        raise Stop(BAD_INPUT, "There was no message to send. Give one with -m, or on standard input.")
    if not all(went_well):
        raise typer.Exit(FAILED)
