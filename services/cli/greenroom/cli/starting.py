"""`init`: a first agent file, with a model that this user can reach."""

import json
import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from greenroom.cli.client import connect, path_of
from greenroom.cli.company import store_secret
from greenroom.cli.exits import BAD_INPUT, Stop
from greenroom.cli.sources import is_file, is_yaml, name_of, write_file
from greenroom.cli.terminal import say
from greenroom.cli.writing import written_for
from greenroom.core.reading import read_yaml
from greenroom.document.agent.providers import resolve

app = typer.Typer()

DEFAULT_MODELS = {
    "OPENAI_API_KEY": "openai/gpt-5.4-mini",
    "ANTHROPIC_API_KEY": "anthropic/claude-haiku-4-5",
    "GEMINI_API_KEY": "gemini/gemini-3.5-flash",
    "OPENROUTER_API_KEY": "openrouter/openai/gpt-5.4-mini",
}


@dataclass(frozen=True)
class Choice:
    model: str
    base_url: str | None
    key_variable: str | None
    """None for a server that takes no key."""
    endpoint: str

    @property
    def secret(self) -> str | None:
        return self.key_variable and self.key_variable.removesuffix("_API_KEY")


def _choose(model: str | None, base_url: str | None, key_variable: str | None) -> Choice:
    if model is None and (base_url or key_variable):
        raise Stop(BAD_INPUT, "With --base-url or --key-env, name the model with --model.")
    if key_variable and not re.fullmatch(r"[A-Z][A-Z0-9_]*", key_variable):
        raise Stop(BAD_INPUT, "--key-env takes the name of a variable, such as OPENAI_API_KEY, and not its value.")
    with_key = (name for variable, name in DEFAULT_MODELS.items() if os.environ.get(variable))
    model = model or next(with_key, DEFAULT_MODELS["OPENAI_API_KEY"])
    try:
        provider, _ = resolve(model, has_base_url=bool(base_url))
    except ValueError as error:
        raise Stop(BAD_INPUT, f"--model: {str(error).replace('`base_url`', '--base-url')}.") from None
    # A provider's key is never offered to an address from the command line. It does go with that provider's own
    # variable for an address, as in its SDK: such a key is the gateway's, and must not reach the provider.
    if not base_url:
        prefix = provider.name.upper()
        key_variable, base_url = key_variable or f"{prefix}_API_KEY", os.environ.get(f"{prefix}_BASE_URL") or None
    return Choice(model, base_url, key_variable, base_url or provider.name)


def _starter(file: Path, choice: Choice) -> bytes:
    fields = {"name": choice.model, "base_url": choice.base_url, "credential": choice.secret}
    model = "".join(f"  {name}: {json.dumps(value)}\n" for name, value in fields.items() if value)
    body = f"model:\n{model}\n".encode() + Path(__file__).with_name("starter.yaml").read_bytes()
    return body if is_yaml(file) else written_for(file, read_yaml(body).value)


def _provide_key(secret: str, variable: str, endpoint: str, store_key: bool | None) -> bool:
    """Whether the server has the secret now. One that it already has is never replaced."""
    client, value = connect(), os.environ.get(variable, "").strip()
    for stored in client.items(path_of("secrets")):
        if stored["name"] == secret:
            say(f"The secret {secret} exists, for {stored['endpoint']}, and was left as it is.")
            return not stored["revoked"]
    if store_key is False:
        return False
    if value and not (store_key or client.is_dev):
        if not (sys.stdin.isatty() and typer.confirm(f"Store {variable} on {client.url}?")):
            return False
    elif not value and sys.stdin.isatty():
        value = typer.prompt(f"{variable} is not set. Paste the key, or press Enter", "", True, show_default=False)
    if value:
        store_secret(client, secret, value, endpoint)
    return bool(value)


@app.command()
def init(
    given: Annotated[str, typer.Argument(metavar="[NAME|FILE]", help="NAME writes NAME.agent.yaml.")] = "support",
    model: Annotated[str | None, typer.Option(help="provider/model.  [default: by the key that is set]")] = None,
    base_url: Annotated[str | None, typer.Option(help="The address of a model server of your own.")] = None,
    key_env: Annotated[str | None, typer.Option(help="The variable that holds the model's key.")] = None,
    store_key: Annotated[
        bool | None, typer.Option(help="Store that key as a secret.  [default: on `greenroom dev`; elsewhere, ask]")
    ] = None,
) -> None:
    """Write a first agent file, with a tool and two tests."""
    file = Path(given if is_file(given) else f"{given}.agent.yaml")
    choice = _choose(model, base_url, key_env)
    write_file(file, _starter(file, choice), overwrite=False)
    say(f"Wrote {file}: the agent `{name_of(file)}`, on {choice.model}.")
    if choice.secret and choice.key_variable:
        try:
            has_key = _provide_key(choice.secret, choice.key_variable, choice.endpoint, store_key)
        except Stop as error:
            has_key = False
            for line in error.lines:
                say(line)
        if not has_key:
            say("Tests call a real model, so they cannot run until its key is stored:")
            say(f"  greenroom secrets set {choice.secret} --endpoint {shlex.quote(choice.endpoint)}")
            if not os.environ.get(choice.key_variable):
                say("With no key, use a model on this machine. For Ollama, make the file's `model`:")
                say("  {name: ollama/qwen3, base_url: 'http://127.0.0.1:11434'}")
    say(f"Next: greenroom test {shlex.quote(str(file))}")
