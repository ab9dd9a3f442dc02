"""These operations lay out the draft's datasets for editing: an outline of them all, and a grid of one's cases."""

from dataclasses import dataclass
from itertools import islice
from typing import Literal

from greenroom.core.json_values import ABSENT, value_at
from greenroom.core.jsons import Json, JsonObject
from greenroom.document.datasets.case_files.columns import Column, Columns
from greenroom.document.datasets.case_files.writing import columns_for
from greenroom.operations.agents.cases import cached_draft, find_dataset
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.paging import Page, Paging

InputFormat = Literal["text", "json", "json or text"]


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
    typing: InputFormat
    """How to read what is typed into the cell. A variable keeps the type that it has."""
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
    """The cells of a new, empty case."""


def _outline_dataset(dataset: JsonObject) -> DatasetOutline:
    settings = {key: value for key, value in dataset.items() if key != "cases"}
    return DatasetOutline(dataset["name"], settings, len(dataset.get("cases", ())))


@needs("data:read")
async def outline(caller: Caller, agent: str) -> Outline:
    draft = await cached_draft(caller, agent)
    datasets = [_outline_dataset(each) for each in draft.get("datasets", ())]
    return Outline(datasets, draft.get("evaluations", []), draft.get("user_prompt"))


@needs("data:read")
async def get_dataset(caller: Caller, agent: str, name: str) -> DatasetOutline:
    return _outline_dataset(find_dataset(await cached_draft(caller, agent), name)[1])


def _keys_to(holder: Json, path: str) -> list[str]:
    """Return the keys by which `value_at` reaches a path that the holder has."""
    if isinstance(holder, list):
        index, dot, rest = path.partition(".")
        return [str(int(index)), *(_keys_to(holder[int(index)], rest) if dot else ())]
    for key in () if path in holder else sorted(holder, key=len, reverse=True):
        if path.startswith(f"{key}.") and value_at(holder[key], rest := path[len(key) + 1 :]) is not ABSENT:
            return [key, *_keys_to(holder[key], rest)]
    return [path]


def _input_format(column: Column, value: Json) -> InputFormat:
    if column.evaluation and column.kind != "json or text":
        return "text" if column.kind == "text" else "json"
    if value is ABSENT:
        return "text" if column.kind == "text" else "json or text"
    return "text" if isinstance(value, str) else "json"


def _cell_fault(column: Column, value: Json) -> str | None:
    if value is ABSENT:
        return "It needs a value." if column.required else None
    if column.evaluation:
        return column.evaluation.objection(value)
    return "The dataset does not use this evaluation." if column.part == "expected" else None


def _build_cell(case: JsonObject, column: Column) -> GridCell:
    holder = case.get(column.part, {})
    value = holder.get(column.key, ABSENT) if column.part == "expected" else value_at(holder, column.key)
    given = value is not ABSENT
    place = [column.part, *(_keys_to(holder, column.key) if given else [column.key])]
    return GridCell(
        column=column,
        place=place,
        given=given,
        value=value if given else None,
        typing=_input_format(column, value),
        fault=_cell_fault(column, value),
    )


@needs("data:read")
async def case_grid(caller: Caller, agent: str, name: str, paging: Paging, case: str | None = None) -> Grid:
    """Return a page of a dataset's cases as a grid. With `case`, it has only the case of that name."""
    draft = await cached_draft(caller, agent)
    _, dataset = find_dataset(draft, name)
    remaining = islice(enumerate(dataset.get("cases", ())), paging.after + 1, None)
    page = paging.page(
        [*islice(((n, (n, each)) for n, each in remaining if case in (None, each["name"])), paging.fetch)]
    )
    cases = [each for _, each in page.items]
    known = columns_for(cases, Columns.of(draft, dataset))
    columns = [column for part in ("variables", "expected") for column in known if column.part == part]
    used = {column.key for column in columns if column.evaluation}
    unused = dict.fromkeys(key for each in cases for key in each.get("expected", ()) if key not in used)
    all_columns = [*columns, *(Column(f"expected.{key}", "expected", key) for key in unused)]
    rows = [GridRow(n, each, [_build_cell(each, column) for column in all_columns]) for n, each in page.items]
    return Grid(all_columns, Page(rows, page.next_cursor), [_build_cell({}, column) for column in columns])
