"""Creates one of each object of ElevenLabs' API, for the tests that walk every route."""


async def make_elevenlabs_objects(company, url, header="a value"):
    """Create the objects, and return their ids under the names of the path parameters."""

    async def made(path, body, field="id"):
        return (await company.call(f"POST /v1/convai/{path}", body))[field]

    webhook = {"type": "webhook", "name": "look", "api_schema": {"url": url, "request_headers": {"X-Literal": header}}}
    test = {"name": "Greets", "success_condition": "Hello", "chat_history": [{"role": "user", "message": "Hi"}]}
    prompt = {"custom_llm": {"url": url}, "tools": [webhook]}
    ids = {
        "tool_id": await made("tools", {"tool_config": webhook}),
        "entity_id": await made("agent-testing/create", test),
        "test_folder_id": await made("agent-testing/folders", {"name": "Moved over"}),
        "agent_id": await made("agents/create", {"conversation_config": {"agent": {"prompt": prompt}}}, "agent_id"),
    }
    tests = {"tests": [{"test_id": ids["entity_id"]}]}
    invocation = await company.call(f"POST /v1/convai/agents/{ids['agent_id']}/run-tests", tests)
    await company.call(f"POST /v1/convai/test-invocations/{invocation['id']}/cancel")
    return ids | {"invocation_id": invocation["id"], "test_run_id": invocation["test_runs"][0]["test_run_id"]}
