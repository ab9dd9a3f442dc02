"""ElevenLabs' unmodified Python SDK, pointed at the test's own company."""

import httpx
import pytest
from elevenlabs import AsyncElevenLabs

from tests.support.client import NO_TLS


@pytest.fixture
async def convai(company, provider):
    """The SDK's `conversational_ai`. The company's default model is the stand-in."""
    await company.call("PATCH /v1/settings", {"default_model": provider.model()})
    async with httpx.AsyncClient(trust_env=False, verify=NO_TLS, timeout=60) as http:
        yield AsyncElevenLabs(base_url=company.url, api_key=company.key, httpx_client=http).conversational_ai
