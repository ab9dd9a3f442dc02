"""Workers and two APIs, on a Postgres and a Redis of their own."""

import asyncio
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

import asyncpg

from greenroom.dev.sockets import socket_folder
from greenroom.migrations.upgrade import upgrade
from tests.support.processes import Process, settings_for
from tests.support.servers import Servers, servers

# A row shows only a trial's last verdict, so every write of a status is noted beside it.
WITNESS = """
CREATE TABLE witnessed (trial bigint, lost int, status text, at timestamptz DEFAULT clock_timestamp());
CREATE FUNCTION witness() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN INSERT INTO witnessed VALUES (NEW.id, NEW.leases_lost, NEW.status); RETURN NULL; END';
CREATE TRIGGER witness AFTER UPDATE OF status ON trials FOR EACH ROW EXECUTE FUNCTION witness();
"""


class Relay:
    """Stands between one API and Redis. While `holding`, it passes nothing on."""

    def __init__(self, redis_url):
        self._path = redis_url.removeprefix("unix://")
        self.holding = False

    async def serve(self, reader, writer):
        with suppress(OSError, asyncio.CancelledError), ExitStack() as cleanup:
            cleanup.callback(writer.close)
            redis_reader, redis_writer = await asyncio.open_unix_connection(self._path)
            await asyncio.gather(self._pass(reader, redis_writer), self._pass(redis_reader, writer))

    async def _pass(self, reader, writer):
        try:
            while data := await reader.read(65536):
                if not self.holding:
                    writer.write(data)
        finally:
            writer.close()


@dataclass
class Cluster:
    servers: Servers
    db: asyncpg.Pool
    workers: list[Process]
    apis: list[Process]
    relay: Relay
    """The last API's."""
    slots: int
    lease_seconds: float

    @property
    def processes(self):
        return [*self.workers, *self.apis]

    async def running(self):
        """The names of the tests whose trials are running."""
        return {name for (name,) in await self.db.fetch("SELECT test_name FROM trials WHERE status = 'running'")}

    async def heal(self):
        """Starts again whatever was killed."""
        for process in self.processes:
            if not process.child.running:
                process.start()
        await asyncio.gather(*(process.ready() for process in self.processes))


@asynccontextmanager
async def running_cluster(folder, slots, lease_seconds, workers=3):
    async with AsyncExitStack() as cleanup:
        running = cleanup.enter_context(servers(folder, {"fsync": "on"}))
        relay, path = Relay(running.redis_url), cleanup.enter_context(socket_folder()) / "relay.sock"
        cleanup.callback((await asyncio.start_unix_server(relay.serve, path)).close)
        await asyncio.to_thread(upgrade, running.database_url)
        db = await asyncpg.create_pool(running.database_url, min_size=0)
        cleanup.callback(db.terminate)
        await db.execute(WITNESS)
        variables = settings_for(
            running.database_url, running.redis_url, worker_slots=slots, lease_seconds=lease_seconds
        )
        started = [Process("worker", folder / f"worker-{n + 1}.log", variables, cleanup) for n in range(workers)]
        apis = [
            Process("api", folder / "api-1.log", variables, cleanup),
            Process("api", folder / "api-2.log", variables | {"GREENROOM_REDIS_URL": f"unix://{path}"}, cleanup),
        ]
        cluster = Cluster(running, db, started, apis, relay, slots, lease_seconds)
        await cluster.heal()
        yield cluster
