"""`greenroom console`."""

from tests.support.console import console_client, sign_in


async def test_it_prints_only_a_link_that_signs_in_once(greenroom, company):
    done = await greenroom("console")
    (link,) = done.out.splitlines()
    address, _, token = link.partition("#link=")
    assert address == f"{company.url}/console/sign-in"
    assert company.key not in done.out + done.err
    async with console_client(company.url) as http, console_client(company.url) as other:
        assert (await sign_in(http, link=token)).status_code == 303
        assert (await http.get("/console/keys")).status_code == 200
        assert (await sign_in(other, link=token)).status_code == 401
