"""Reads which real model the demo should use from `MODEL`, `BASE_URL` and the provider's key variable."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import ValidationError

from greenroom.core.jsons import JsonObject
from greenroom.document.agent.model_settings import ModelSettings

SECRET = "MODEL_KEY"

# Every other provider's variable is its name in capitals, then _API_KEY.
_KEY_PREFIXES = {"cohere_chat": "COHERE", "fireworks_ai": "FIREWORKS", "together_ai": "TOGETHER"}


@dataclass(frozen=True)
class RealModel:
    model: JsonObject
    """The value for an agent document's `model` field."""
    origin: str
    key: str | None = field(repr=False)
    key_variable: str | None


def read_real_model(environment: Mapping[str, str]) -> RealModel | None:
    """Return the model that the variables name, or None without `MODEL`. A ValueError names the variable to fix."""
    name, base_url = environment.get("MODEL"), environment.get("BASE_URL")
    if not name:
        return None
    model = {"name": name} | ({"base_url": base_url} if base_url else {})
    try:
        settings = ModelSettings.model_validate(model | {"credential": SECRET})
    except ValidationError as error:
        fault = error.errors()[0]
        variable = "BASE_URL" if fault["loc"][0] == "base_url" else "MODEL"
        raise ValueError(f"{variable} cannot be used. {fault['msg'].removeprefix('Value error, ')}") from None

    provider = settings.provider.name
    usual = [f"{_KEY_PREFIXES.get(provider, provider.upper())}_API_KEY"] if provider else []
    # A key given for this server wins over the provider's own, which the shell may hold for other uses.
    variables = ["API_KEY", *usual] if base_url else [*usual, "API_KEY"]
    if found := next((each for each in variables if environment.get(each)), None):
        return RealModel(model | {"credential": SECRET}, settings.origin, environment[found], found)
    if not base_url:
        raise ValueError(f"{name} needs a key. Set {' or '.join(variables)}, or leave MODEL out to use the stand-in.")
    return RealModel(model, settings.origin, None, None)
