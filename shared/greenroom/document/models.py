"""Which model an agent uses, and how it is reached."""

from pydantic import Field

from greenroom.core.jsons import JsonObject
from greenroom.core.origins import origin_of
from greenroom.document.base import Address, Label, Strict


class ModelSettings(Strict):
    name: Label
    base_url: Address | None = None
    credential: Label | None = None
    params: JsonObject = Field(default_factory=dict)
    max_concurrency: int | None = Field(None, ge=1, le=10_000)

    @property
    def origin(self) -> str:
        """Where the credential is sent."""
        return origin_of(self.base_url or "")


def endpoint_origin(endpoint: str) -> str:
    """The origin that a secret's `endpoint` stands for: a provider's name or an address. Else a ValueError."""
    return origin_of(endpoint)
