"""The cookie, CSRF, headers, roles and the one-time link, over plain HTTP."""

import asyncio

import pytest

from tests.support.console import console_client, read_csrf_token, sign_in


async def test_a_key_is_exchanged_for_a_cookie_that_scripts_cannot_read(company):
    async with console_client(company.url) as http:
        asked = await http.get("/console/agents?limit=5")
        assert asked.headers["location"] == "/console/sign-in?next=%2Fconsole%2Fagents%3Flimit%3D5"
        assert (await sign_in(http, key="gr_wrong")).status_code == 401
        answer = await sign_in(http, key=company.key, next="/console/agents?limit=5")
        assert answer.headers["location"] == "/console/agents?limit=5"
        (cookie,) = (each for each in answer.headers.get_list("set-cookie") if each.startswith("greenroom_session="))
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie
        assert company.key not in cookie


@pytest.mark.parametrize("tls", [{"X-Forwarded-Proto": "https"}, {"Origin": "https://greenroom.example"}])
async def test_over_https_only_cookies_that_no_sibling_subdomain_can_plant_count(company, tls):
    async with console_client(company.url) as http:

        async def send(line, cookie, headers=tls, **options):
            return await http.request(*line.split(), headers=headers | {"Cookie": cookie}, **options)

        # The form is fetched with no sign of TLS, as through a proxy that adds none.
        form = {"csrf": read_csrf_token(await http.get("/console/sign-in")), "key": company.key}
        guest = f"greenroom_visitor={http.cookies['__Host-greenroom_visitor']}"
        assert (await send("POST /console/sign-in", guest, data=form)).status_code == 403
        answer = await send("POST /console/sign-in", f"__Host-{guest}", data=form)
        (cookie,) = answer.headers.get_list("set-cookie")
        own, *attributes = cookie.split("; ")
        assert own.startswith("__Host-greenroom_session=") and "Domain" not in cookie
        assert {"Secure", "HttpOnly", "Path=/", "SameSite=lax"} <= set(attributes)

        planted = own.removeprefix("__Host-")
        token = tls | {"X-CSRF-Token": read_csrf_token(await send("GET /console/agents", own))}
        assert [(await send("GET /v1/me", each, token)).status_code for each in (own, planted)] == [200, 401]
        for each in (planted, f"a=b; \xa0{own}".encode("latin-1")):
            assert (await send("GET /console/agents", each)).status_code == 303
        assert (await send("GET /console/agents", f"{own}; greenroom_session=planted", {})).status_code == 200


async def test_signing_in_needs_the_form_and_leads_only_to_the_console(company):
    async with console_client(company.url) as http:
        assert (await http.post("/console/sign-in", data={"key": company.key})).status_code == 403
        assert (await sign_in(http, {"Sec-Fetch-Site": "same-site"}, key=company.key)).status_code == 403
        assert "greenroom_session" not in http.cookies
        for elsewhere in ("//example.invalid", "https://example.invalid/console/", "/\\a", "/console/\r\nA: b"):
            assert (await sign_in(http, key=company.key, next=elsewhere)).headers["location"] == "/console/agents"


async def test_the_api_takes_the_cookie_only_with_its_own_token_from_its_own_origin(company):
    async with console_client(company.url, company.key) as http, console_client(company.url, company.key) as other:
        own, foreign = [{"X-CSRF-Token": read_csrf_token(await each.get("/console/agents"))} for each in (http, other)]
        tries = [{}, foreign, {"X-CSRF-Token": ""}, own | {"Sec-Fetch-Site": "same-site"}, own]
        answers = [await http.post("/v1/tests/folders", json={"name": "A"}, headers=each) for each in tries]
        assert [answer.status_code for answer in answers] == [401, 403, 403, 403, 201]
        assert (await http.get("/v1/me")).status_code == 401
        assert (await http.post("/v1/sessions/links", headers=own)).status_code == 403


async def test_signing_out_ends_the_session_and_not_just_the_cookie(company):
    async with console_client(company.url, company.key) as http:
        bearer = {"Authorization": f"Bearer {http.cookies['greenroom_session']}"}
        assert (await http.post("/console/sign-out")).status_code == 403
        await company.call("GET /v1/me", headers=bearer)
        await http.post("/console/sign-out", data={"csrf": read_csrf_token(await http.get("/console/agents"))})
        assert "greenroom_session" not in http.cookies
        await company.call("GET /v1/me", status=401, headers=bearer)


async def test_pages_and_errors_are_never_framed_stored_or_open_to_inline_code(company):
    async with console_client(company.url, company.key) as http:
        for path, status in {"agents": 200, "nothing": 404, "agents/a%00": 404, "agents?limit=0": 422}.items():
            answer = await http.get(f"/console/{path}")
            assert (answer.status_code, answer.headers["content-type"]) == (status, "text/html; charset=utf-8")
            policy = answer.headers["content-security-policy"]
            assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
            assert answer.headers["cache-control"] == "no-store"


async def test_only_an_owners_session_can_run_or_publish(company):
    async with await company.with_key(role="deploy") as deploy, console_client(company.url, deploy.key) as http:
        page = await http.get("/console/agents")
        assert "/console/secrets" not in page.text
        me = await http.get("/v1/me", headers={"X-CSRF-Token": read_csrf_token(page)})
        assert me.json()["scopes"] == ["data:read", "data:write"]
    async with await company.with_key(role="channel") as channel, console_client(company.url) as http:
        assert (await sign_in(http, key=channel.key)).status_code == 403


async def test_a_link_signs_in_once_and_is_no_key(company, stack_folder):
    token = (await company.call("POST /v1/sessions/links", status=201))["path"].partition("#link=")[2]
    await company.call("GET /v1/me", status=401, headers={"Authorization": f"Bearer {token}"})

    async def use():
        async with console_client(company.url) as http:
            return (await sign_in(http, link=token)).status_code

    assert sorted(await asyncio.gather(use(), use(), use())) == [303, 401, 401]
    assert token not in (stack_folder / "logs" / "api.log").read_text()
