"""Defines the error that `greenroom dev` and `running_stack` raise."""

from greenroom.core.errors import GreenroomError


class CannotStart(GreenroomError):
    """The stack, or one of its processes, could not be started. The message says why and what to do."""

    def __init__(self, detail: str) -> None:
        super().__init__("cannot_start", detail)
