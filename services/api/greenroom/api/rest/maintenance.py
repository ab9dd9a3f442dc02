"""The operator's switch that stops all testing."""

from typing import Annotated

from fastapi import Request

from greenroom.api.inputs import body, services_of
from greenroom.api.routing import Routes
from greenroom.operations.runs import maintenance
from greenroom.operations.runs.maintenance import MaintenanceChange
from greenroom.store.runs.maintenance import Maintenance

route = Routes("maintenance")


@route("GET /v1/maintenance", "operator")
async def get_maintenance(request: Request) -> Maintenance:
    return await maintenance.get_maintenance(services_of(request))


@route("PUT /v1/maintenance", "operator")
async def set_maintenance(
    request: Request, change: Annotated[MaintenanceChange, body(MaintenanceChange)]
) -> Maintenance:
    return await maintenance.set_maintenance(services_of(request), change)
