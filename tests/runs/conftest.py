"""These fixtures serve the tests that call operations directly, with no server or worker."""

import pytest
from cryptography.fernet import Fernet

from greenroom.migrations.upgrade import upgrade
from greenroom.operations.base.settings import Settings
from tests.support.providers import LOOPBACK


@pytest.fixture(scope="module")
def settings(databases):
    url = databases.new_database()
    upgrade(url)
    key = Fernet.generate_key().decode()
    return Settings(database_url=url, redis_url=databases.redis_url, encryption_key=key, egress_allow=LOOPBACK)
