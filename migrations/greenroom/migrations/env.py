"""Alembic runs this on the connection that `upgrade` hands it."""

from alembic import context

from greenroom.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
with context.begin_transaction():
    context.run_migrations()
