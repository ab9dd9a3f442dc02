"""An operator can follow the API through its health checks, metrics, logs and traces."""

import asyncio
import signal
from contextlib import ExitStack

import asyncpg
import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from greenroom.migrations.currency import LATEST
from greenroom.migrations.upgrade import upgrade
from tests.support.client import Company, eventually
from tests.support.echo import Echo
from tests.support.processes import Process, settings_for
from tests.support.providers import ProviderServer, Raw, Reply

TRACE = "0af7651916cd43dd8448eb211c80319c"


async def scrape(process):
    status, text = await process.get("/metrics")
    assert status == 200
    assert "private" not in text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {" ".join([each.name.removeprefix("greenroom_"), *each.labels.values()]): each.value for each in samples}


async def scraped(process, name, value):
    async def shows():
        figures = await scrape(process)
        return figures.get(name) == value and figures

    return await eventually(shows)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def database_url(databases):
    upgrade(url := databases.new_database())
    return url


async def test_a_request_id_is_kept_if_sane_and_is_in_problems(company):
    for offered, kept in [("build-7:a.b_c", True), ("two words", False), ('"}', False), ("x" * 129, False)]:
        answer = await company.send("GET /v1/nothing", headers={"X-Request-Id": offered})
        assert answer.json()["request_id"] == answer.headers["X-Request-Id"]
        assert (answer.headers["X-Request-Id"] == offered) == kept
    assert len({(await company.send("GET /v1/me")).headers["X-Request-Id"] for _ in range(3)}) == 3


async def test_an_operator_follows_a_run_by_metrics_logs_and_traces_that_hold_no_content(
    databases, database_url, provider, tmp_path, cleanup
):
    tests = [{"name": w, "turns": [{"user": "private words", "expect": {"reply_match": [w]}}]} for w in ("Hi", "Bye")]
    provider.answers = [Reply("Hi, private reply")]
    async with ProviderServer(Raw()) as collector:
        variables = settings_for(database_url, databases.redis_url, api_notice_seconds=0)
        variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
        api = Process("api", tmp_path / "api.log", variables, cleanup)
        await api.ready()
        async with Company.created_on(api) as company:
            await company.save({"model": provider.model(), "tests": tests}, "private-agent")
            headers = {"X-Request-Id": "mine", "traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}
            run = await company.call("POST /v1/agents/private-agent/runs", {}, 202, headers=headers)
            await company.call("GET /private-path?private=query", status=404)
            waiting = await scraped(api, "queue_depth", 2)
            assert waiting["queue_oldest_wait_seconds"] > 0
            assert waiting["http_requests_total POST /v1/agents/{agent}/runs 202"] == 1
            assert waiting["http_requests_total GET unmatched 404"] == 1

            worker = Process("worker", tmp_path / "worker.log", variables, cleanup)
            await company.finished(run)
        done = await scraped(api, "runs_open", 0)
        assert (done["queue_depth"], done["queue_oldest_wait_seconds"], done["trials_running"]) == (0, 0, 0)
        assert (done["queue_wait_seconds_bucket +Inf"], done["queue_wait_seconds_bucket 0.1"]) == (1, 0)
        own = await scrape(worker)
        assert (own["trials_total passed"], own["trials_total failed"], own["model_calls_total answered"]) == (1, 1, 2)
        for process in (api, worker):
            process.signal(signal.SIGTERM)
        await asyncio.gather(api.wait_until_ended(), worker.wait_until_ended())

    logged = api.logged() + worker.logged()
    assert "private" not in str(logged)
    assert company.key not in str(logged)
    of_run = {line["event"]: line for line in logged if line.get("run_id") == run["id"]}
    assert (of_run["run queued"]["request_id"], of_run["run ended"]["status"]) == ("mine", "failed")

    assert not any(b"private" in sent.data for sent in collector.received)
    exports = [ExportTraceServiceRequest.FromString(sent.data) for sent in collector.received]
    spans = [span for sent in exports for by in sent.resource_spans for each in by.scope_spans for span in each.spans]
    assert [span.name for span in spans if span.trace_id.hex() == TRACE] == ["POST /v1/agents/{agent}/runs"]
    trials = sorted(span.span_id for span in spans if span.name == "trial")
    assert len(trials) == 2
    assert sorted(span.parent_span_id for span in spans if span.name == "model call") == trials


async def test_an_api_is_ready_only_with_its_schema_and_drains_on_sigterm(
    databases, database_url, provider, tmp_path, cleanup
):
    api = Process("api", tmp_path / "api.log", settings_for(database_url, databases.redis_url), cleanup)
    await api.ready()
    echo = Echo(provider)
    async with Company.created_on(api) as company, asyncpg.create_pool(database_url, min_size=1) as db:
        for version, status in [("0001", 503), ("9999", 200), (LATEST, 200)]:
            await db.execute("UPDATE alembic_version SET version_num = $1", version)
            assert (await api.get("/readyz"))[0] == status

        await company.save(echo.agent())
        message = asyncio.create_task(company.say("hold"))
        check = asyncio.create_task(company.send("POST /v1/agents/other/check?wait=3600", echo.agent("a")))
        await provider.until(lambda: provider.in_flight)
        await eventually(lambda: db.fetchval("SELECT count(*) FROM runs"))
        api.signal(signal.SIGTERM)
        assert ((await check).status_code, (await check).content) == (408, b"")
        assert (await company.call("GET /readyz", status=503))["code"] == "draining"

        async def has_stopped_listening():
            return (await api.get("/healthz"))[0] is None

        await eventually(has_stopped_listening)
        echo.resume()
        assert (await message)["replies"]
        await api.wait_until_ended()
        with pytest.raises(httpx.ConnectError):
            await company.send("GET /healthz")


async def test_without_postgres_an_api_is_healthy_but_not_ready_and_shows_no_empty_queue(databases, tmp_path, cleanup):
    variables = settings_for(f"postgresql:///none?host={tmp_path}", databases.redis_url)
    api = Process("api", tmp_path / "api.log", variables, cleanup)
    await api.ready("/healthz")
    assert (await api.get("/readyz"))[0] == 503
    figures = await scrape(api)
    assert figures["postgres_up"] == 0
    assert "queue_depth" not in figures
