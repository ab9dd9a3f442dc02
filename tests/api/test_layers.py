"""The API may name the store's types and constants, but only operations may call its queries."""

import ast
import inspect
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path

import greenroom.api


def store_imports():
    """Each file of the API, with each thing that it imports from the store."""
    for path in Path(greenroom.api.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names = [each.name for each in node.names if each.name.startswith("greenroom.store")]
                yield from ((path, import_module(name)) for name in names)
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("greenroom.store"):
                module = __import__(node.module, fromlist=[each.name for each in node.names])
                yield from ((path, getattr(module, each.name)) for each in node.names)


def can_query(imported):
    return (
        inspect.ismodule(imported)
        or inspect.isroutine(imported)
        or (inspect.isclass(imported) and not is_dataclass(imported))
    )


def test_the_api_imports_only_data_classes_and_constants_from_the_store():
    imports = list(store_imports())
    assert imports
    assert [(path.name, imported) for path, imported in imports if can_query(imported)] == []
