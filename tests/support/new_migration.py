"""Drafts the migration for a change to the tables: `python -m tests.support.new_migration 0002 "Add tags"`."""

import sys
import tempfile
from pathlib import Path

from alembic import command

from greenroom.migrations.upgrade import upgrade, with_alembic
from tests.support.servers import servers

if __name__ == "__main__":
    revision, message = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder, servers(Path(folder)) as running:
        upgrade(url := running.new_database())
        with_alembic(url, lambda config: command.revision(config, message, autogenerate=True, rev_id=revision))
