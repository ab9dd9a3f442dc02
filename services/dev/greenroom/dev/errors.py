"""The embedded stack's one error."""

from greenroom.core.errors import GreenroomError


class CannotStart(GreenroomError):
    def __init__(self, detail: str) -> None:
        super().__init__("cannot_start", detail)
