"""A step token works until it expires or its signing key is dropped."""

import pytest
from pydantic import SecretStr

from greenroom.core.errors import Unauthenticated
from greenroom.live.step_tokens import Grant, issue_token, read_token

OLD, NEW, GRANT = SecretStr("old"), SecretStr("new"), Grant(7, "support", ["chat"])


def test_a_token_lasts_while_its_key_is_listed():
    token = issue_token([OLD], GRANT, 60)
    assert read_token([NEW, OLD], token) == GRANT
    assert read_token([NEW], token) is None


def test_a_token_expires():
    with pytest.raises(Unauthenticated, match="expiry"):
        read_token([OLD], issue_token([OLD], GRANT, -1))
