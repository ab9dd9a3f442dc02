"""`secrets` and `keys`."""

import sys
from typing import Annotated

import typer

from greenroom.cli.client import Client, connect, path_of
from greenroom.cli.exits import BAD_INPUT, INTERRUPTED, Stop
from greenroom.cli.sources import JsonFlag
from greenroom.cli.terminal import note, say, say_json, table, when

secrets = typer.Typer(no_args_is_help=True, help="Store the keys that models and tools need.")
keys = typer.Typer(no_args_is_help=True, help="Manage Greenroom's own API keys.")


def store_secret(client: Client, name: str, value: str, endpoint: str) -> None:
    stored = client.call("PUT", path_of("secrets", name), {"value": value, "endpoint": endpoint})
    say(f"Stored the secret {name}. It is sent only to {stored['endpoint']}.")


# Extra arguments are taken so as to refuse them here: the parser's own error would print the value.
@secrets.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def set_secret(
    context: typer.Context,
    name: str,
    endpoint: Annotated[str, typer.Option(help="The provider's name, or the address, that it may be sent to.")],
) -> None:
    """Add or rotate a secret. Its value is asked for, or read from standard input."""
    if context.args or "=" in name:
        raise Stop(BAD_INPUT, "A value is never an argument, which others can see. Type it when asked, or pipe it in.")
    client = connect()
    try:
        value = (
            typer.prompt("Value", hide_input=True)
            if sys.stdin.isatty()
            else sys.stdin.buffer.read().decode("utf-8-sig")
        )
    except UnicodeDecodeError:
        raise Stop(BAD_INPUT, "The value is not UTF-8 text.") from None
    except typer.Abort:
        raise Stop(INTERRUPTED, "Interrupted. Nothing was stored.") from None
    store_secret(client, name, value, endpoint)


@secrets.command("list")
def list_secrets(as_json: JsonFlag = False) -> None:
    """List the secrets. No value is ever given back."""
    found = list(connect().items(path_of("secrets")))
    if as_json:
        say_json(found)
        return
    rows = ([s["name"], s["endpoint"], when(s["updated_at"]), "revoked" * s["revoked"]] for s in found)
    table(["NAME", "ENDPOINT", "UPDATED", "STATE"], rows)


@secrets.command("revoke")
def revoke_secret(name: str) -> None:
    """Stop a secret from being used."""
    connect().call("POST", path_of("secrets", name, "revoke"))
    say(f"Revoked the secret {name}.")


@keys.command("create")
def create_key(
    name: str,
    role: Annotated[str | None, typer.Option(help="owner, deploy, ci, editor, viewer or channel.")] = None,
    scope: Annotated[list[str] | None, typer.Option(help="A scope, in place of a role. Repeatable.")] = None,
    expires_at: Annotated[str | None, typer.Option(help="When it stops working, in RFC 3339.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a key and print it, this once."""
    request = {"name": name, "role": role, "scopes": scope or None, "expires_at": expires_at}
    created = connect().call("POST", path_of("keys"), request)
    if as_json:
        say_json(created)
    else:
        note(f"Made the key {created['id']}. It is shown only this once.")
        say(created["key"])


@keys.command("list")
def list_keys(as_json: JsonFlag = False) -> None:
    """List the keys."""
    found = list(connect().items(path_of("keys")))
    if as_json:
        say_json(found)
        return
    rows = ([k["id"], k["name"], when(k["expires_at"]), when(k["revoked_at"]), " ".join(k["scopes"])] for k in found)
    table(["ID", "NAME", "EXPIRES", "REVOKED", "SCOPES"], rows)


@keys.command("revoke")
def revoke_key(key_id: str) -> None:
    """Stop a key from working."""
    say(f"Revoked the key of {connect().call('DELETE', path_of('keys', key_id))['name']}.")
