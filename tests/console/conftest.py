"""A real Chromium. A page that logs an error, breaks the content security policy or opens an alert fails its test."""

import os
import re
import shutil

import pytest
from playwright.async_api import async_playwright

from tests.support.console import visitor

# Tests provoke refusals from the API on purpose, and Chromium logs each as an error.
_REFUSAL = re.compile(r"Failed to load resource: the server responded with a status of 4\d\d")


@pytest.fixture
async def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("There is no Chromium on PATH.")
    arguments = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(
            executable_path=program, chromium_sandbox=os.geteuid() != 0, args=[*arguments, "--no-proxy-server"]
        )
        yield launched
        await launched.close()


@pytest.fixture
async def open_page(browser, stack):
    """Opens a page in a browser profile of its own, signed in if it is given a key."""
    faults = []

    def logged(message):
        refusal = _REFUSAL.match(message.text) and "/console/static/" not in message.location["url"]
        if message.type == "error" and not refusal:
            faults.append(f"{message.text} ({message.location['url']})")

    async def alerted(dialog):
        if dialog.type != "beforeunload":
            faults.append(f"A script opened a dialog: {dialog.message}")
        await dialog.accept()

    async def opened(key=None):
        context = await browser.new_context(base_url=stack.url, viewport={"width": 1280, "height": 800})
        context.set_default_timeout(15_000)
        async with visitor(stack.url, key) as http:
            for name, value in http.cookies.items():
                await context.add_cookies([{"name": name, "value": value, "url": stack.url, "httpOnly": True}])
        page = await context.new_page()
        page.on("console", logged)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", alerted)
        return page

    yield opened
    assert not faults


@pytest.fixture
async def page(open_page, company):
    """Signed in as the company's owner."""
    return await open_page(company.key)
