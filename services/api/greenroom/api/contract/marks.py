"""What a route's annotations add where its types alone do not tell the contract. No request ever reads them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

JSON = "application/json"
EVENT_STREAM = "text/event-stream"


@dataclass(frozen=True, eq=False)
class Takes:
    """The body that a parameter reads by itself. A shape in quotes is a name in `shapes.py`."""

    shape: object
    media: tuple[str, ...] = (JSON, "application/yaml")
    named_by_path: bool = False
    """So the body may leave `name` out."""


@dataclass(frozen=True, eq=False)
class Gives:
    """One answer of an endpoint that returns a Response. A shape of None is no body."""

    shape: object
    media: str = JSON
    status: int | None = None
    """By default, the route's."""
    headers: tuple[str, ...] = ()
    events: Mapping[str, object] = field(default_factory=dict)
    """For an event stream: the shape of `data`, by the event's name."""


@dataclass(frozen=True)
class Fails:
    """Statuses of problems, beyond those that follow from the route's method, access and headers."""

    statuses: tuple[int, ...]


SPENDS = Fails((402,))
CALLS_OUT = Fails((402, 502, 504))
