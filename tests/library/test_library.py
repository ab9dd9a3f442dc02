"""The library stores tests in folders, and can attach them to an agent or run them."""

from tests.support.providers import Reply


def script(name, pattern="Hello", **fields):
    return {"name": name, "turns": [{"user": "Hi", "expect": {"reply_match": [pattern]}}], **fields}


async def add(company, *args, **fields):
    return await company.call("POST /v1/tests", script(*args, **fields), 201)


async def names(company, path="/v1/tests", **params):
    return [each["name"] for each in await company.items(path, **params)]


async def test_a_test_is_validated_stored_as_written_and_found_by_plain_text(company):
    odd = script("AÇÃO 100%", folder="a/b", variables={"z": "\0", "a": 10**30, "f": 1.0})
    made = await company.call("POST /v1/tests", odd, 201)
    read = (await company.call(f"GET /v1/tests/{made['id']}"))["test"]
    assert read == odd
    assert repr(read["variables"]) == repr(odd["variables"])
    await add(company, "other")
    refused = await company.call("POST /v1/tests", script("x", repeats=2), 422)
    assert refused["errors"][0]["pointer"] == "/repeats"
    assert await names(company, search="ação") == await names(company, search="%") == ["AÇÃO 100%"]
    assert await names(company, limit=1) == ["AÇÃO 100%", "other"]
    assert await names(company, folder_id="root") == ["other"]
    assert await names(company, type="simulation") == []
    assert (await company.call(f"PUT /v1/tests/{made['id']}", script("new")))["test"] == script("new", folder="a/b")
    await company.call(f"DELETE /v1/tests/{made['id']}", status=204)
    assert await names(company) == ["other"]


async def test_folders_never_form_a_cycle_share_a_path_or_lose_their_contents_unasked(company):
    test = await add(company, "t", folder="a/b")
    a, b = (each["id"] for each in await company.items("/v1/tests/folders"))
    assert (await company.call("POST /v1/tests/move", {"ids": [a], "folder_id": b}, 409))["code"] == "folder_cycle"
    assert (await company.call("POST /v1/tests/folders", {"name": "a"}, 409))["code"] == "name_taken"
    await company.call(f"PATCH /v1/tests/folders/{a}", {"name": "x" * 200}, 422)
    await company.call(f"PATCH /v1/tests/folders/{a}", {"name": "c"})
    await company.call("POST /v1/tests/move", {"ids": [test["id"], "missing"], "folder_id": None}, 404)
    assert (await company.call(f"GET /v1/tests/{test['id']}"))["folder"] == "c/b"
    await company.call("POST /v1/tests/move", {"ids": [test["id"]], "folder_id": a}, 204)
    await company.call(f"DELETE /v1/tests/folders/{b}", status=204)
    await company.call(f"DELETE /v1/tests/folders/{a}", status=409)
    await company.call(f"DELETE /v1/tests/folders/{a}?force=true", status=204)
    assert await names(company) == []


async def test_attaching_copies_with_the_path_and_loses_no_test(company, provider):
    await company.save({"model": provider.model(), "tests": [script("t", "mine")]})
    await add(company, "t", folder="a/b")
    await add(company, "t", "twin", folder="a")
    attach, folder = "POST /v1/agents/support/library/attach", (await company.items("/v1/tests/folders"))[0]["id"]
    for on_clash in ("refuse", "replace"):
        assert (await company.call(attach, {"folder_id": folder, "on_clash": on_clash}, 409))["code"] == "name_taken"
    await company.call(attach, {"folder_id": folder, "on_clash": "rename"})
    draft = await company.call("GET /v1/agents/support/draft")
    assert draft.get("document", draft)["tests"] == [
        script("t", "mine"),
        script("t (2)", folder="a/b"),
        script("t (3)", "twin", folder="a"),
    ]


async def test_a_batch_never_opens_the_gate_and_shuts_it_only_on_a_test_of_the_draft(company, provider):
    async def batch(**request):
        return await company.finished(await company.call("POST /v1/agents/support/library/runs", request, 202))

    saved = await company.save({"model": provider.model(), "tests": [script("t")]})
    ids = [(await add(company, "t"))["id"]]
    run = await batch(test_ids=ids, repeat=2)
    assert (run["trials"]["passed"], run["content_hash"]) == (2, saved["content_hash"])
    await company.publish(status=409)
    await company.run()
    passing, provider.answers = provider.answers, [Reply("No")]
    assert (await batch(test_ids=ids))["status"] == "failed"
    await company.publish(status=409)
    provider.answers = passing
    await company.run()
    provider.answers = [Reply("No")]
    other = await add(company, "other", "Elsewhere")
    assert (await batch(test_ids=[other["id"]]))["status"] == "failed"
    await company.call(f"DELETE /v1/tests/{other['id']}", status=204)
    assert (await company.publish())["gate"] == "passed"
    await add(company, "t", "No")
    run = await batch(folder_id="root", release="live")
    assert (run["tests"]["passed"], run["tests"]["failed"]) == (1, 1)
    assert (await company.call("GET /v1/agents/support"))["content_hash"] == saved["content_hash"]


async def test_replacing_changes_only_the_test_of_that_name(company, provider):
    await company.save({"model": provider.model(), "tests": [script("t", "mine"), script("other")]})
    request = {"test_ids": [(await add(company, "t", "theirs"))["id"]], "on_clash": "replace"}
    await company.call("POST /v1/agents/support/library/attach", request)
    draft = await company.call("GET /v1/agents/support/draft")
    assert draft.get("document", draft)["tests"] == [script("t", "theirs"), script("other")]
