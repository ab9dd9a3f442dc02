"""Gives a local stack the keys of the judge and the simulated user, from the caller's environment."""

import os
import re
import shlex

from pydantic import ValidationError

from greenroom.cli.client import Client, path_of
from greenroom.cli.exits import BAD_INPUT, Stop
from greenroom.cli.terminal import note
from greenroom.core.jsons import JsonObject
from greenroom.core.origins import origin_of
from greenroom.document.agent.models import ModelSettings
from greenroom.document.agent.providers import PROVIDERS


def _value_of(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _usual_variables() -> dict[str, str | None]:
    """Each provider's usual variable, and the one origin that its key may go to."""
    origins: dict[str, str | None] = {}
    for provider in PROVIDERS.values():
        prefix = provider.name.upper()
        # Beside the provider's own variable for an address, the key is that gateway's.
        address = _value_of(f"{prefix}_BASE_URL") or provider.base_url
        try:
            origins[f"{prefix}_API_KEY"] = origin_of(address) if address else None
        except ValueError:
            origins[f"{prefix}_API_KEY"] = None
    return origins


def _variable_for(model: ModelSettings, secret: str) -> str | None:
    """The variable, if one is set, whose key may go to this model."""
    usual = _usual_variables()
    if _value_of(secret) and usual.get(secret, model.origin) == model.origin:
        return secret
    return next((name for name, origin in usual.items() if origin == model.origin and _value_of(name)), None)


def _provide(client: Client, field: str, model: ModelSettings, secret: str) -> None:
    variable = _variable_for(model, secret)
    by_hand = f"greenroom secrets set {shlex.quote(secret)} --endpoint {shlex.quote(model.origin)}"
    if any(stored["name"] == secret for stored in client.items(path_of("secrets"))):
        # A stored value is never given back, so there is no telling whether it is the same.
        if variable:
            note(f"The stored secret {secret} is used, and not the variable {variable}. To replace it: {by_hand}")
    elif variable:
        client.call("PUT", path_of("secrets", secret), {"value": _value_of(variable), "endpoint": model.origin})
        note(f"Stored {variable} as the secret {secret}. It is sent only to {model.origin}.")
    elif secret in (usual := _usual_variables()) and usual[secret] != model.origin:
        raise Stop(
            BAD_INPUT,
            f"`{field}` is at {model.origin}, and {secret} is not sent there: it is another address's key. "
            "Give `credential` a name of its own, and set the variable of that name.",
        )
    else:
        names = dict.fromkeys([secret, *(name for name, origin in usual.items() if origin == model.origin)])
        raise Stop(BAD_INPUT, f"`{field}` needs a key for {model.origin}. Set the variable {' or '.join(names)}.")


def provide_keys(client: Client, document: JsonObject) -> None:
    """A model that is written wrongly is left for the server to refuse, by its line."""
    for field in ("judge_model", "user_model"):
        try:
            model = ModelSettings.model_validate(document.get(field))
        except ValidationError:
            continue
        if model.credential and re.fullmatch(r"[\w-]{1,100}", model.credential, re.ASCII):
            _provide(client, field, model, model.credential)
