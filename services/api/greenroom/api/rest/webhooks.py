"""Webhooks and their deliveries."""

from typing import Annotated

from greenroom.api.inputs import Paged, Who, body
from greenroom.api.routing import Routes
from greenroom.operations.base.paging import Page
from greenroom.operations.companies import webhooks
from greenroom.operations.companies.webhooks import NewWebhook, WebhookChange, WebhookWithSecret
from greenroom.store.companies.webhooks import Delivery, DeliveryStatus, Webhook

route = Routes("webhooks")


@route("POST /v1/webhooks", webhooks.create_webhook, 201)
async def create_webhook(caller: Who, new: Annotated[NewWebhook, body(NewWebhook)]) -> WebhookWithSecret:
    return await webhooks.create_webhook(caller, new)


@route("GET /v1/webhooks", webhooks.list_webhooks)
async def list_webhooks(caller: Who, paging: Paged) -> Page[Webhook]:
    return await webhooks.list_webhooks(caller, paging)


@route("GET /v1/webhooks/{webhook_id}", webhooks.get_webhook)
async def get_webhook(caller: Who, webhook_id: str) -> Webhook:
    return await webhooks.get_webhook(caller, webhook_id)


@route("PATCH /v1/webhooks/{webhook_id}", webhooks.change_webhook)
async def change_webhook(
    caller: Who, webhook_id: str, change: Annotated[WebhookChange, body(WebhookChange)]
) -> Webhook:
    return await webhooks.change_webhook(caller, webhook_id, change)


@route("DELETE /v1/webhooks/{webhook_id}", webhooks.delete_webhook, 204)
async def delete_webhook(caller: Who, webhook_id: str) -> None:
    await webhooks.delete_webhook(caller, webhook_id)


@route("POST /v1/webhooks/{webhook_id}/rotate", webhooks.rotate_secret)
async def rotate_webhook_secret(caller: Who, webhook_id: str) -> WebhookWithSecret:
    return await webhooks.rotate_secret(caller, webhook_id)


@route("POST /v1/webhooks/{webhook_id}/ping", webhooks.ping, 202)
async def ping_webhook(caller: Who, webhook_id: str) -> Delivery:
    return await webhooks.ping(caller, webhook_id)


@route("GET /v1/webhooks/{webhook_id}/deliveries", webhooks.list_deliveries)
async def list_deliveries(
    caller: Who, webhook_id: str, paging: Paged, status: DeliveryStatus | None = None
) -> Page[Delivery]:
    return await webhooks.list_deliveries(caller, webhook_id, status, paging)


@route("POST /v1/webhooks/{webhook_id}/deliveries/{delivery_id}/redeliver", webhooks.redeliver, 202)
async def redeliver(caller: Who, webhook_id: str, delivery_id: str) -> Delivery:
    return await webhooks.redeliver(caller, webhook_id, delivery_id)
