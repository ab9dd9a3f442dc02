"""Signs webhooks, and calls to an agent's host, by the Standard Webhooks scheme."""

import hmac
import secrets
from base64 import b64decode, b64encode

_PREFIX = "whsec_"


def new_signing_secret() -> str:
    return _PREFIX + b64encode(secrets.token_bytes(32)).decode()


def signed_headers(secret: str, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    digest = hmac.digest(
        b64decode(secret.removeprefix(_PREFIX)), f"{message_id}.{timestamp}.".encode() + body, "sha256"
    )
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{b64encode(digest).decode()}",
    }
