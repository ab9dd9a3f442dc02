"""TLS with a private CA, to a real Postgres, a real Redis and a model on loopback.

Each server's certificate names 127.0.0.1 alone, so `localhost` is the same server under a wrong name.
"""

import asyncio
import os
import shutil
import socket
import ssl
from contextlib import ExitStack

import arq
import asyncpg
import pytest
import sqlalchemy as sa
from aiohttp import web
from cryptography.fernet import Fernet
from pydantic import ValidationError
from redis.exceptions import RedisError

from greenroom.core.errors import CouldNotRun
from greenroom.core.jsons import dumps, loads
from greenroom.core.messages import read_messages
from greenroom.dev.processes import ChildProcess, Command
from greenroom.dev.programs import find_redis, server_environment
from greenroom.dev.servers import Postgres
from greenroom.dev.sockets import HOST, reserved_port, socket_folder
from greenroom.document.agent.model_settings import ModelSettings
from greenroom.migrations.upgrade import with_alembic
from greenroom.operations.base.services import open_services
from greenroom.operations.base.settings import Settings
from greenroom.runtime.model import ModelRequest
from greenroom.store.base import signals
from greenroom.store.base.connections import Misconfigured
from greenroom.store.base.database import open_pool
from tests.support.certificates import write_certificates
from tests.support.client import eventually
from tests.support.providers import LOOPBACK, ProviderServer
from tests.support.servers import NON_DURABLE_SETTINGS

PASSWORD = "p@ss/w#rd?[1]"
ENCRYPTED = sa.text("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
REDIS_RIGHTS = "~arq:* &greenroom:* +@all -@dangerous +info"  # As the setting's description gives them.


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return write_certificates(tmp_path_factory.mktemp("pem"))


@pytest.fixture(scope="module")
def postgres_port(pem, tmp_path_factory):
    """A Postgres that takes only TLS. The user `me` has a password, and `client` a certificate."""
    folder = tmp_path_factory.mktemp("postgres")
    with socket_folder() as sockets, reserved_port(0) as port, ExitStack() as cleanup:
        settings = {"listen_addresses": HOST, "port": str(port), "ssl": "on", "ssl_ca_file": "ca.crt"}
        server = Postgres(folder / "data", sockets, folder, NON_DURABLE_SETTINGS | settings)
        owner = (folder / "data").stat()
        for name in ("ca.crt", "server.crt", "server.key"):
            os.chown(shutil.copy(pem / name, folder / "data"), owner.st_uid, owner.st_gid)
            (folder / "data" / name).chmod(0o600)
        rules = ["local all all trust", f"hostssl all client {HOST}/32 cert", f"hostssl all me {HOST}/32 scram-sha-256"]
        (folder / "data/pg_hba.conf").write_text("\n".join(rules))
        child = server.start()
        cleanup.callback(child.stop)
        child.wait_until(server.ready)

        async def create_users():
            async with asyncpg.create_pool(server.url(), port=port, min_size=1) as db:
                await db.execute(f"CREATE USER client; CREATE USER me PASSWORD '{PASSWORD}'")

        asyncio.run(create_users())
        yield port


async def is_encrypted(url):
    async with open_pool(url, 1) as db:
        return await db.scalar(ENCRYPTED)


async def test_postgres_is_reached_over_tls_by_the_servers_and_the_migrations(postgres_port, pem, monkeypatch):
    at, ca = f"{HOST}:{postgres_port}/postgres", f"sslrootcert={pem}/ca.crt"
    assert await is_encrypted(f"postgresql+asyncpg://me:{PASSWORD}@{at}?ssl=require&connect_timeout=30")
    assert await is_encrypted(f"postgres://me:{PASSWORD}@{at}?sslmode=require&channel_binding=require&{ca}")
    url = f"postgresql://client@{at}?sslmode=verify-full&{ca}&sslcert={pem}/client.crt&sslkey={pem}/client.key"
    assert await is_encrypted(url)
    assert await asyncio.to_thread(with_alembic, url, lambda config: config.attributes["connection"].scalar(ENCRYPTED))
    async with open_pool(f"{url}&options=-c%20work_mem%3D7MB", 1) as db:
        names = ("work_mem", "jit", "idle_in_transaction_session_timeout")
        assert [await db.scalar(sa.text(f"SHOW {name}")) for name in names] == ["7MB", "off", "10s"]
        compression = await db.one(sa.text("SELECT * FROM pg_settings WHERE name = 'default_toast_compression'"))
        assert compression["setting"] == ("lz4" if "lz4" in compression["enumvals"] else "pglz")
    monkeypatch.setenv("SSL_CERT_FILE", str(pem / "ca.crt"))
    assert await is_encrypted(f"postgresql://me:{PASSWORD}@{at}?sslrootcert=system")


@pytest.mark.parametrize(
    ("host", "query"),
    [
        (HOST, "sslmode=require&channel_binding=require"),
        (HOST, "sslrootcert=system"),
        (HOST, "ssl=true"),
        (HOST, "sslrootcert={}/other.crt"),
        ("localhost", "channel_binding=require&sslrootcert={}/ca.crt"),
    ],
)
async def test_a_postgres_that_cannot_prove_who_it_is_is_refused(postgres_port, pem, host, query):
    with pytest.raises(Misconfigured, match=r"certificate could not be verified.*sslrootcert"):
        await is_encrypted(f"postgresql://me:{PASSWORD}@{host}:{postgres_port}/postgres?{query.format(pem)}")


@pytest.fixture(scope="module")
def redis_url(pem, tmp_path_factory):
    """The URL, less its CA, of a Redis that demands TLS, a client certificate and an ACL user."""
    folder = tmp_path_factory.mktemp("redis")
    with reserved_port(0) as port, ExitStack() as cleanup:
        (folder / "redis.conf").write_text(
            f'bind {HOST}\nport 0\ntls-port {port}\nsave ""\ntls-ca-cert-file {pem}/ca.crt\n'
            f"tls-cert-file {pem}/server.crt\ntls-key-file {pem}/server.key\n"
            f'user default off\nuser me on ">{PASSWORD}" {REDIS_RIGHTS}\n'
        )
        arguments = [find_redis(folder), folder / "redis.conf"]
        child = ChildProcess(Command("redis", arguments, folder / "redis.log", server_environment(), folder=folder))
        cleanup.callback(child.stop)

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex((HOST, port)) == 0

        child.wait_until(is_listening)
        yield f"rediss://me:{PASSWORD}@{HOST}:{port}/0?ssl_certfile={pem}/client.crt&ssl_keyfile={pem}/client.key"


async def test_signals_and_jobs_pass_through_redis_over_tls(redis_url, pem):
    url = f"{redis_url}&ssl_ca_certs={pem}/ca.crt"
    async with signals.open_signals(url) as sender, signals.open_signals(url) as receiver:
        woken = asyncio.Event()

        async def wake(_):
            woken.set()

        jobs = arq.Worker(
            [arq.func(wake, name=signals.WAKE_JOB, keep_result=0)],
            redis_pool=receiver.redis,
            handle_signals=False,
            poll_delay=0.02,
            job_serializer=dumps,
            job_deserializer=loads,
        )
        working = asyncio.create_task(jobs.main())
        with receiver.listening(signals.TRIALS_QUEUED) as heard:

            async def both_arrive():
                assert not working.done(), working.exception()
                sender.wake_workers()
                return heard.is_set() and woken.is_set()

            await eventually(both_arrive)
        working.cancel()
        await asyncio.wait([working, *jobs.tasks.values()])


async def test_redis_must_prove_who_it_is_unless_the_url_says_otherwise(redis_url, pem):
    async def ping(url):
        redis = signals.connect(f"{url}&socket_connect_timeout=10")
        try:
            return await redis.ping()
        finally:
            await redis.connection_pool.disconnect()

    for url in (redis_url, f"{redis_url.replace(HOST, 'localhost')}&ssl_ca_certs={pem}/ca.crt"):
        with pytest.raises(RedisError, match="certificate verify failed"):
            await ping(url)
    assert await ping(f"{redis_url}&ssl_cert_reqs=CERT_NONE")


def settings_with(databases, **more):
    urls = {"database_url": databases.database_url, "redis_url": databases.redis_url}
    return Settings(**urls, encryption_key=Fernet.generate_key().decode(), egress_allow=LOOPBACK, **more)


async def test_a_model_behind_a_private_ca_answers_once_the_ca_is_named(databases, pem):
    handshakes = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem / "server.crt", pem / "server.key")
    context.sni_callback = lambda *_: handshakes.append(1)

    async def ask(url, **more):
        async with open_services(settings_with(databases, **more)) as services:
            model = services.models.open(ModelSettings.model_validate(server.model(base_url=url)), "key", 1)
            return await model.complete(ModelRequest(read_messages([{"role": "user", "content": "Hi"}]), [], 20))

    async with ProviderServer() as server:
        await web.TCPSite(server._runner, HOST, 0, ssl_context=context).start()
        url = f"https://{HOST}:{server._runner.addresses[1][1]}/v1"
        for wrong_url, ca in ((url, None), (url.replace(HOST, "localhost"), pem / "ca.crt")):
            handshakes.clear()
            with pytest.raises(CouldNotRun) as caught:
                await ask(wrong_url, egress_ca_file=ca)
            assert caught.value.lasting and "GREENROOM_EGRESS_CA_FILE" in caught.value.detail
            assert (handshakes, server.received) == ([1], [])
        await ask(url, egress_ca_file=pem / "ca.crt")
        assert len(server.received) == 1


def test_a_ca_file_that_holds_no_certificate_is_refused(databases, pem):
    for file in (pem / "absent.crt", pem / "ca.key"):
        with pytest.raises(ValidationError, match="egress_ca_file"):
            settings_with(databases, egress_ca_file=file)
