"""Rating trials."""

from typing import Annotated

from greenroom.api.inputs import Who, body
from greenroom.api.routing import Routes
from greenroom.operations.results import ratings
from greenroom.operations.results.ratings import Rated, RatingRequest

route = Routes("runs")


@route("PUT /v1/trials/{trial_id}/rating", ratings.rate_trial)
async def rate_trial(caller: Who, trial_id: str, request: Annotated[RatingRequest, body(RatingRequest)]) -> Rated:
    return await ratings.rate_trial(caller, trial_id, request.rating)


@route("DELETE /v1/trials/{trial_id}/rating", ratings.rate_trial)
async def delete_rating(caller: Who, trial_id: str) -> Rated:
    return await ratings.rate_trial(caller, trial_id, None)
