"""The default models are not marked for retirement by their providers."""

import json

import pytest

from greenroom.cli.agent_files.starter import DEFAULT_MODELS
from greenroom.outbound.catalog import price_file


@pytest.mark.parametrize("name", DEFAULT_MODELS.values())
def test_init_names_a_model_that_its_provider_has_not_marked_for_retirement(name):
    listed = json.loads(price_file().read_bytes())
    entry = listed.get(name) or listed[name.rpartition("/")[2]]
    assert entry.get("deprecation_date") is None
