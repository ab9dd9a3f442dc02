"""A company's settings."""

from typing import Annotated

from greenroom.api.inputs import Who, body
from greenroom.api.routing import Routes
from greenroom.operations import company_settings
from greenroom.operations.company_settings import SettingsChange
from greenroom.store.company_settings import CompanySettings

route = Routes("settings")


@route("GET /v1/settings", company_settings.get_settings)
async def get_settings(caller: Who) -> CompanySettings:
    return await company_settings.get_settings(caller)


@route("PATCH /v1/settings", company_settings.change_settings)
async def change_settings(caller: Who, change: Annotated[SettingsChange, body(SettingsChange)]) -> CompanySettings:
    return await company_settings.change_settings(caller, change)
