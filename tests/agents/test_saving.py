"""A draft reads back as it was saved, and an invalid one is refused with every fault."""

import asyncio
import json

MODEL = {"name": "openai/gpt-5-mini", "credential": "OPENAI"}
DRAFT, TESTS = "/v1/agents/support/draft", "/v1/agents/support/tests"
SCRIPT = {"turns": [{"user": "Hi"}]}


def pointers(problem):
    return [error["pointer"] for error in problem["errors"]]


async def test_a_draft_reads_back_as_written_and_yaml_has_the_same_hash(company):
    document = {"model": MODEL, "variables": {"a": ["\0", "\ud800", "😀", 2**70, 1.0]}}
    saved = await company.save(document)
    assert repr(await company.call(f"GET {DRAFT}")) == repr(document)
    yaml = "".join(f"{key}: {json.dumps(value)}\n" for key, value in document.items()).encode()
    again = await company.call(f"PUT {DRAFT}", yaml, headers={"Content-Type": "application/yaml"})
    assert again["content_hash"] == saved["content_hash"]


async def test_a_refused_document_tells_every_fault_and_makes_no_agent(company):
    body = b'{"modle": 1, "tests": [{"name": "a", "turns": [{"user": "Hi", "expect": {}, "expect": {}}]}]}'
    problem = await company.call(f"PUT {DRAFT}", body, 422)
    assert set(pointers(problem)) == {"/tests/0/turns/0/expect", "/model", "/modle"}
    await company.call(f"PUT {DRAFT}", {"model": MODEL, "\ud800": 1, "\0": 1}, 422)
    await company.call("GET /v1/agents/support", status=404)


async def test_an_impossible_name_is_refused(company):
    for name in ("a%00b", "a%20b", "x" * 101):
        await company.call(f"PUT /v1/agents/{name}/draft", {"model": MODEL}, 422)
        assert (await company.send(f"GET /v1/agents/{name}")).status_code in (404, 422)


async def test_concurrent_edits_of_different_tests_all_last(company):
    await company.save({"model": MODEL, "tests": [{"name": "old", **SCRIPT}]})
    names = [f"folder/{n}" for n in range(6)]
    await asyncio.gather(
        company.call(f"DELETE {TESTS}/old"), *(company.call(f"PUT {TESTS}/{n}", SCRIPT) for n in names)
    )
    assert sorted(test["name"] for test in (await company.call(f"GET {DRAFT}"))["tests"]) == names


async def test_of_saves_that_name_the_same_draft_one_wins(company):
    seen = {"If-Match": f'"{(await company.save({"model": MODEL}))["content_hash"]}"'}
    saves = (company.send(f"PUT {DRAFT}", {"model": MODEL, "description": str(n)}, headers=seen) for n in range(4))
    assert sorted(answer.status_code for answer in await asyncio.gather(*saves)) == [200, 412, 412, 412]
    await company.call(f"PUT {TESTS}/a", SCRIPT, 412, headers=seen)
    await company.call("PUT /v1/agents/new/draft", {"model": MODEL}, 412, headers={"If-Match": "*"})


async def test_an_edit_is_refused_in_its_own_terms_and_within_the_documents_limits(company):
    await company.save({"model": MODEL})
    assert pointers(await company.call(f"PUT {TESTS}/a", {"turns": [{"user": 1}]}, 422)) == ["/turns/0/user"]
    assert pointers(await company.call(f"PUT {TESTS}", [{"name": "a", **SCRIPT}] * 2, 422)) == ["/1/name"]
    deep = SCRIPT | {"variables": {"a": json.loads("[" * 62 + "]" * 62)}}
    assert (await company.call(f"PUT {TESTS}/a", deep, 422))["code"] == "too_deep"
    await company.call(f"DELETE {TESTS}/a", status=404)
