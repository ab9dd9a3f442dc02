"""The console shows how a run compares with the live release."""

from playwright.async_api import expect

from tests.support.console import assert_accessible, screenshot
from tests.support.prompt_driven import PromptDrivenModel


async def test_a_worse_run_shows_the_tests_that_fell_and_the_live_releases_trials(page, company, provider):
    sides, console = PromptDrivenModel(provider), f"{company.url}/console/agents/support"
    for prompt in ("first", "second"):
        await company.call("POST /v1/agents/support/check?publish=true", sides.agent(prompt))
    await page.goto(f"{console}/releases/2")
    await expect(page.locator("#regression")).to_contain_text("No worse than release 1")
    run = await company.run(sides.agent("sloppy"))
    await page.goto(f"{console}/runs/{run['id']}")
    await expect(page.locator("#regression")).to_contain_text("Worse than release 2")
    await assert_accessible(page)
    await screenshot(page, "regression")
    await page.locator("#regression").get_by_role("link", name="100%").first.click()
    await expect(page.get_by_text("Played by the live release")).to_be_visible()
