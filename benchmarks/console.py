"""How long Chromium takes to open a run of 10,000 trials. `python -m benchmarks.console`."""

import asyncio
import shutil
import sys
from statistics import median

from playwright.async_api import async_playwright

from benchmarks.rig import fake_model
from greenroom.dev.launch import running_stack
from tests.support.client import Company
from tests.support.console import screenshot

TRIALS, LOADS, MOST_SECONDS = 10_000, 5, 1


async def large_run(company, model):
    """One case in ten fails."""
    cases = [
        {"name": f"c{n}", "variables": {"topic": f"topic {n}"}, "expected": {"says": "topic" if n % 10 else "absent"}}
        for n in range(TRIALS)
    ]
    await company.save(
        {
            "model": {"name": "openai/gpt-4o-mini", "base_url": model.base_url},
            "user_prompt": "Write about {{ topic }}",
            "evaluations": [{"name": "says", "path": "$.body.text", "type": "string", "operator": "contains"}],
            "datasets": [{"name": "topics", "evaluations": ["says"], "cases": cases}],
        }
    )
    run = await company.call(f"GET /v1/runs/{(await company.start())['id']}?wait=300", timeout=330)
    assert (run["trials"]["passed"], run["trials"]["failed"]) == (TRIALS * 0.9, TRIALS * 0.1)
    return run


async def measure(stack, model):
    async with Company.created_on(stack) as company, async_playwright() as playwright:
        run = await large_run(company, model)
        arguments = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*arguments, "--no-proxy-server"]
        )
        page = await browser.new_page(base_url=stack.url)
        await page.goto((await company.call("POST /v1/sessions/links", status=201))["path"])
        await page.get_by_role("button", name="Sign in").click()
        await page.wait_for_url("**/console/agents")
        seconds = []
        for _ in range(LOADS):
            await page.goto(f"/console/agents/support/runs/{run['id']}")
            seconds.append(await page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart / 1000"))
            assert await page.locator("#results tbody tr").count() == 50
        await screenshot(page, "large-run")
    print(f"To the load event: first {seconds[0]:.2f} s, median {median(seconds):.2f} s, slowest {max(seconds):.2f} s")
    return median(seconds)


if __name__ == "__main__":
    with running_stack() as running, fake_model() as fake:
        taken = asyncio.run(measure(running, fake))
    sys.exit(f"That is over {MOST_SECONDS} s." if taken > MOST_SECONDS else 0)
