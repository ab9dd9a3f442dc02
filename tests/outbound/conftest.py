"""These fixtures serve the tests that make outbound calls."""

import pytest

from greenroom.document.agent.model_settings import ModelSettings
from greenroom.outbound import rate_limiter
from greenroom.outbound.egress import Egress
from greenroom.outbound.models import Models
from tests.outbound.model_calls import KEY
from tests.support.providers import LOOPBACK, ProviderServer


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(rate_limiter, "FIRST_BACKOFF_SECONDS", 0.001)


@pytest.fixture
async def server():
    async with ProviderServer() as server:
        yield server


@pytest.fixture
async def egress():
    async with Egress(LOOPBACK) as egress:
        yield egress


@pytest.fixture
def open_model(server, egress):
    models = Models(egress)

    def open_model(wire="chat", key=KEY, company=1, **fields):
        return models.open(ModelSettings.model_validate(server.model(wire, **fields)), key, company)

    return open_model
