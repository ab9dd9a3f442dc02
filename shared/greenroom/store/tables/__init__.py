"""The tables that queries are built on. A test checks that the migrations create exactly these.

Documents and transcripts are `bytea`, because `jsonb` and `text` refuse NUL and half a surrogate pair, and
`jsonb` reorders a schema's properties. What is queried stands in columns of its own.
"""

from importlib import import_module
from pkgutil import iter_modules

from greenroom.store.tables.columns import metadata

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = ["metadata"]
