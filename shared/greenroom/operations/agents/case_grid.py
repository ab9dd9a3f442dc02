"""The draft's datasets as people edit them: an outline of all, and a grid of one's cases."""

from dataclasses import dataclass
from itertools import islice
from typing import Literal

from greenroom.core.jsons import Json, JsonObject
from greenroom.core.paths import ABSENT, value_at
from greenroom.document.datasets.case_files.columns import Column, Columns
from greenroom.document.datasets.case_files.writing import columns_for
from greenroom.operations.agents.cases import find_dataset, shared_draft
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.paging import Page, Paging

Typing = Literal["text", "json", "json or text"]


@dataclass(frozen=True, slots=True)
class DatasetOutline:
    name: str
    settings: JsonObject
    """The dataset as it is written, without its cases."""
    case_count: int


@dataclass(frozen=True, slots=True)
class Outline:
    datasets: list[DatasetOutline]
    evaluations: list[JsonObject]
    user_prompt: str | None


@dataclass(frozen=True, slots=True)
class GridCell:
    column: Column
    place: list[str]
    """The keys that lead from the case to the value, or to where it would go."""
    given: bool
    value: Json
    typing: Typing
    """How to read what is typed over it. A variable keeps the type that it has."""
    fault: str | None


@dataclass(frozen=True, slots=True)
class GridRow:
    position: int
    case: JsonObject
    cells: list[GridCell]


@dataclass(frozen=True, slots=True)
class Grid:
    columns: list[Column]
    rows: Page[GridRow]
    blank: list[GridCell]
    """A new case's cells."""


def _outline(dataset: JsonObject) -> DatasetOutline:
    settings = {key: value for key, value in dataset.items() if key != "cases"}
    return DatasetOutline(dataset["name"], settings, len(dataset.get("cases", ())))


@needs("data:read")
async def outline(caller: Caller, agent: str) -> Outline:
    draft = await shared_draft(caller, agent)
    datasets = [_outline(each) for each in draft.get("datasets", ())]
    return Outline(datasets, draft.get("evaluations", []), draft.get("user_prompt"))


@needs("data:read")
async def get_dataset(caller: Caller, agent: str, name: str) -> DatasetOutline:
    return _outline(find_dataset(await shared_draft(caller, agent), name)[1])


def _place(holder: Json, path: str) -> list[str]:
    """The keys by which `value_at` reaches a path that the holder has."""
    if isinstance(holder, list):
        index, dot, rest = path.partition(".")
        return [str(int(index)), *(_place(holder[int(index)], rest) if dot else ())]
    for key in () if path in holder else sorted(holder, key=len, reverse=True):
        if path.startswith(f"{key}.") and value_at(holder[key], rest := path[len(key) + 1 :]) is not ABSENT:
            return [key, *_place(holder[key], rest)]
    return [path]


def _typing(column: Column, value: Json) -> Typing:
    if column.evaluation and column.kind != "json or text":
        return "text" if column.kind == "text" else "json"
    if value is ABSENT:
        return "text" if column.kind == "text" else "json or text"
    return "text" if isinstance(value, str) else "json"


def _fault(column: Column, value: Json) -> str | None:
    if value is ABSENT:
        return "It needs a value." if column.required else None
    if column.evaluation:
        return column.evaluation.objection(value)
    return "The dataset does not use this evaluation." if column.part == "expected" else None


def _cell(case: JsonObject, column: Column) -> GridCell:
    holder = case.get(column.part, {})
    value = holder.get(column.key, ABSENT) if column.part == "expected" else value_at(holder, column.key)
    given = value is not ABSENT
    place = [column.part, *(_place(holder, column.key) if given else [column.key])]
    return GridCell(column, place, given, value if given else None, _typing(column, value), _fault(column, value))


@needs("data:read")
async def case_grid(caller: Caller, agent: str, name: str, paging: Paging, case: str | None = None) -> Grid:
    """With `case`, only the case of that name."""
    draft = await shared_draft(caller, agent)
    _, dataset = find_dataset(draft, name)
    later = islice(enumerate(dataset.get("cases", ())), paging.after + 1, None)
    page = paging.page([*islice(((n, (n, each)) for n, each in later if case in (None, each["name"])), paging.fetch)])
    cases = [each for _, each in page.items]
    known = columns_for(cases, Columns.of(draft, dataset))
    columns = [column for part in ("variables", "expected") for column in known if column.part == part]
    used = {column.key for column in columns if column.evaluation}
    strays = dict.fromkeys(key for each in cases for key in each.get("expected", ()) if key not in used)
    shown = [*columns, *(Column(f"expected.{key}", "expected", key) for key in strays)]
    rows = [GridRow(n, each, [_cell(each, column) for column in shown]) for n, each in page.items]
    return Grid(shown, Page(rows, page.next_cursor), [_cell({}, column) for column in columns])
