"""The console leads from a flaky test to its suggested repeats."""

from playwright.async_api import expect

from tests.support.console import MARKUP, assert_accessible, screenshot
from tests.support.echo import Echo, echo_test


async def test_from_a_flaky_test_to_its_suggestion_and_a_run_that_stops_early(page, company, provider):
    echo = Echo(provider)
    echo.script["a"] = ["wrong"]
    await company.run(echo.agent(echo_test("a", repeat=5) | {"name": MARKUP}, echo_test("b", "never"), "c"), repeat=20)
    (flaky, *_) = await company.items("/v1/agents/support/flakiness")
    await page.goto(f"{company.url}/console/agents/support/tests")
    await page.get_by_role("link", name="Flakiness").click()
    apply = page.get_by_role("button", name=f"Apply the suggestion for {MARKUP}")
    await expect(apply).to_be_visible()
    await assert_accessible(page)
    await screenshot(page, "flakiness")
    await apply.click()
    await expect(page.get_by_text("Applied.")).to_be_visible()
    saved = (await company.call("GET /v1/agents/support/draft"))["tests"][0]
    assert [saved[key] == flaky["suggestion"][key] for key in ("repeat", "min_pass_rate")] == [True, True]

    await page.get_by_role("link", name="Back to the tests").click()
    await page.get_by_label("Stop early").check()
    await screenshot(page, "stop-early")
    await page.get_by_role("button", name="Run all").click()
    await expect(page.get_by_text("2 of 3 passed")).to_be_visible()
    await page.get_by_role("link", name="Latest run").click()
    await expect(page.get_by_text("Saved by stopping early")).to_be_visible()
    await screenshot(page, "stopped-early")
