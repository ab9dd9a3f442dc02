"""These routes sign in and out. They are the console's only POSTs, since only they change the cookie."""

import re
import secrets
import time
from contextlib import suppress

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import QueryParams

from greenroom.api.bodies import read_bytes
from greenroom.api.console import cookies
from greenroom.api.console.rendering import render, url
from greenroom.api.inputs import services_of
from greenroom.api.problems import status_of
from greenroom.core.errors import Forbidden, TooLarge, Unauthenticated
from greenroom.operations.base.access import authenticate
from greenroom.operations.companies import console_access, sessions

router = APIRouter(prefix="/console")

_FORM_BYTES = 16 * 1024
_OWN_PAGE = re.compile(r"/console/[!-~]*")


async def _read_form(request: Request) -> QueryParams:
    if len(body := await read_bytes(request)) > _FORM_BYTES:
        raise TooLarge("too_large", "This is too long to be a key.")
    return QueryParams(body)


def _sign_in_page(request: Request, next_page: str, refusal: str | None = None, status: int = 200) -> Response:
    visitor = cookies.get_cookie(request, cookies.VISITOR) or secrets.token_urlsafe(32)
    values = {"csrf": cookies.csrf_token(visitor), "next": next_page, "refusal": refusal}
    response = render(request, "sign_in.html", values, status)
    cookies.set_cookie(request, response, cookies.VISITOR, visitor)
    return response


@router.get("/sign-in")
async def ask_for_key(request: Request) -> Response:
    return _sign_in_page(request, request.query_params.get("next", ""))


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    services, form = services_of(request), await _read_form(request)
    next_page = form["next"] if _OWN_PAGE.fullmatch(form.get("next", "")) else url("agents")
    try:
        cookies.require_own_page(request, cookies.get_cookie(request, cookies.VISITOR), form.get("csrf", ""))
        if link := form.get("link"):
            session = await console_access.sign_in_by_link(services, link)
        else:
            session = await console_access.sign_in(await authenticate(services, form.get("key", "").strip()))
    except (Unauthenticated, Forbidden) as error:
        return _sign_in_page(request, next_page, error.detail, status_of(error))
    response = RedirectResponse(next_page, 303)
    seconds = int(session.expires_at.timestamp() - time.time())
    cookies.set_cookie(request, response, cookies.SESSION, session.token, seconds)
    return response


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    response = RedirectResponse(url("sign-in"), 303)
    if token := cookies.get_cookie(request, cookies.SESSION):
        cookies.require_own_page(request, token, (await _read_form(request)).get("csrf", ""))
        with suppress(Unauthenticated):
            await sessions.end_session(await authenticate(services_of(request), token))
        cookies.set_cookie(request, response, cookies.SESSION, "", 0)
    return response
