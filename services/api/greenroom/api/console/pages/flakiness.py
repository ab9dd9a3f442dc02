"""This page shows how flaky the draft's tests are."""

from fastapi import Response

from greenroom.api.console.routing import Pages, Show
from greenroom.api.inputs import CurrentCaller, Paged
from greenroom.operations.results import flakiness

page = Pages()


@page("/agents/{agent}/tests/flakiness", owners=True)
async def show_flakiness(caller: CurrentCaller, show: Show, agent: str, paging: Paged) -> Response:
    return show("flakiness.html", report=await flakiness.get_flakiness(caller, agent, "draft", paging))
