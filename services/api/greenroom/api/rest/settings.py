"""A company's settings."""

from typing import Annotated

from greenroom.api.inputs import Who, body
from greenroom.api.routing import Routes
from greenroom.operations.companies import settings
from greenroom.operations.companies.settings import SettingsChange
from greenroom.store.companies.settings import CompanySettings

route = Routes("settings")


@route("GET /v1/settings", settings.get_settings)
async def get_settings(caller: Who) -> CompanySettings:
    return await settings.get_settings(caller)


@route("PATCH /v1/settings", settings.change_settings)
async def change_settings(caller: Who, change: Annotated[SettingsChange, body(SettingsChange)]) -> CompanySettings:
    return await settings.change_settings(caller, change)
