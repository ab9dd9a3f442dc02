"""The migrations build the schema that the tables describe."""

from alembic import command

from greenroom.migrations.upgrade import upgrade, with_alembic


def test_the_migrations_build_the_schema_that_the_tables_describe(databases):
    url = databases.new_database()
    upgrade(url)
    with_alembic(url, command.check)  # It raises if it finds any difference.
