"""What ElevenLabs' clients send to run tests, to run them again, and to name an invocation."""

from typing import Annotated

from pydantic import AfterValidator, Field

from greenroom.core import limits
from greenroom.core.jsons import JsonObject
from greenroom.document.base.strict import Label, Strict

MOST_TESTS = 5000


def _lacks(what: str) -> AfterValidator:
    def refuse(value: str | None) -> None:
        if value:
            raise ValueError(f"Greenroom has no {what}. Leave this out")

    return AfterValidator(refuse)


NoBranch = Annotated[str | None, _lacks("branches")]


class ChosenTest(Strict):
    test_id: Label
    workflow_node_id: Annotated[str | None, _lacks("workflow nodes")] = None
    root_folder_id: str | None = Field(None, max_length=200)
    root_folder_name: str | None = Field(None, max_length=200)


class Naming(Strict):
    name: Label | None = None


class RunTests(Naming):
    tests: list[ChosenTest] = Field(min_length=1, max_length=MOST_TESTS)
    repeat_count: int | None = Field(None, ge=1, le=limits.REPEATS)
    agent_config_override: JsonObject | None = None
    branch_id: NoBranch = None


class Resubmission(Strict):
    test_run_ids: list[str] = Field(min_length=1, max_length=MOST_TESTS * limits.REPEATS)
    agent_id: str
    agent_config_override: JsonObject | None = None
    branch_id: NoBranch = None
