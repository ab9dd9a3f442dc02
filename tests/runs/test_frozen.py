"""A process that freezes in a transaction loses its locks."""

import asyncio

import pytest

from greenroom.store.base.database import UNREACHABLE, end_frozen_transactions, open_pool


async def test_a_process_that_freezes_in_the_middle_of_a_statement_loses_its_locks(databases):
    async with open_pool(databases.new_database(), 4) as db:
        pool = db.connections
        await pool.execute("CREATE TABLE held AS SELECT 1 AS id")
        frozen = await pool.acquire()
        await frozen.execute("BEGIN; SELECT FROM held FOR UPDATE")
        await frozen.prepare("SELECT id FROM held")
        state = await pool.fetchval("SELECT state FROM pg_stat_activity WHERE pid = $1", frozen.get_server_pid())
        assert state == "active", "Postgres's own timeout would cover this."

        await end_frozen_transactions(db)
        assert await pool.fetch("SELECT FROM held FOR UPDATE SKIP LOCKED") == []

        await end_frozen_transactions(db, 0)
        async with asyncio.timeout(5):
            assert await pool.fetchval("SELECT id FROM held FOR UPDATE") == 1
        with pytest.raises(UNREACHABLE):
            await frozen.execute("COMMIT")
