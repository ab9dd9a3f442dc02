"""How the draft's tests, and a dataset's cases, last did."""

from tests.support.datasets import dataset, document
from tests.support.echo import Echo

AGENT = "/v1/agents/support"


async def test_each_test_has_its_last_result_and_says_whether_it_is_the_drafts(company, provider):
    echo = Echo(provider)
    earlier = await company.run(echo.agent("a", "b"))
    await company.save(echo.agent("a", "b", "c"))
    echo.script["b"] = ["wrong"]
    later = await company.run(only=["b"])
    a, b, c = await company.items(f"{AGENT}/last_results", limit=2)
    assert [
        (t["name"], t["last"]["result"]["status"], t["last"]["run_id"], t["last"]["is_of_draft"]) for t in (a, b)
    ] == [
        ("a", "passed", earlier["id"], False),
        ("b", "failed", later["id"], True),
    ]
    assert c == {"name": "c", "last": None}
    assert await company.items(f"{AGENT}/last_results", search="B") == [b]


async def test_a_datasets_results_are_those_of_its_latest_run_unless_one_is_named(company, provider):
    echo, results = Echo(provider), f"GET {AGENT}/datasets/words/results"
    await company.save(document(echo, dataset("words", "yes", "no")))
    assert "No run has played" in (await company.call(results, status=404))["detail"]
    earlier, later = await company.run(), await company.run(only=["words/0"])
    latest = await company.call(results)
    assert (latest["run"]["id"], [each["case"] for each in latest["trials"]["items"]]) == (later["id"], ["0"])
    named = await company.call(results, params={"run": earlier["id"], "status": "failed"})
    (failed,) = named["trials"]["items"]
    assert (failed["case"], failed["reply"], failed["evaluations"]) == ("1", "no", {"same": False})
    assert named["dataset"]["status"] == "failed"
