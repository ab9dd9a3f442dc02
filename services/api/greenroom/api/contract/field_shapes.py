"""This lists the shapes of fields whose own annotations say only that they hold JSON."""

from greenroom.document.agent.models import ModelSettings
from greenroom.document.document import Document
from greenroom.document.tests.kinds import Test
from greenroom.operations.runs.planning import RunRequest

FIELD_SHAPES: dict[tuple[str, str], object] = {
    ("Run", "options"): RunRequest,
    ("CompanySettings", "default_model"): ModelSettings | None,
    ("LibraryTest", "test"): Test,
    ("MadeTest", "test"): Test,
    ("SnapshotInFull", "document"): Document,
    ("RunRequest", "document"): Document | None,
    ("ValidateRequest", "document"): Document | None,
    ("PlaygroundRequest", "document"): Document | None,
}
