"""What one company's heaviest work costs another. Run it with `make bench-neighbours`."""

import asyncio
import json
from statistics import median
from time import perf_counter

from greenroom.core.limits import MIB
from greenroom.dev.launch import running_stack
from tests.support.client import Company
from tests.support.providers import Call, ProviderServer, Raw, Reply
from tests.support.scripts import HTTP, step, tool


class Unread(ProviderServer):
    """It gives its one answer without reading the request, which would hold up the stopwatch in this process."""

    async def _answer(self, received):
        self.received.clear()
        return self.answers[0]


def suite(provider, count, user="Hi", pattern="Hi"):
    turn = {"user": user, "expect": {"reply_match": [pattern]}}
    return {"model": provider.model(), "tests": [{"name": f"test {n}", "turns": [turn]} for n in range(count)]}


def as_yaml(document):
    tests = "".join(f"- {json.dumps(test)}\n" for test in document["tests"])
    return f"model: {json.dumps(document['model'])}\ntests:\n{tests}".encode()


def chat(message):
    return Raw(200, json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode())


async def times(action, until):
    taken = []
    while not taken or not until.done():
        start = perf_counter()
        await action()
        taken.append(perf_counter() - start)
        await asyncio.sleep(0.02)
    return f"{median(taken) * 1000:,.0f} / {max(taken) * 1000:,.0f} ms"


async def measure(stack):
    async with (
        Company.created_on(stack) as quiet,
        Company.created_on(stack) as loud,
        ProviderServer(Reply("Hi")) as usual,
        Unread() as odd,
        ProviderServer(Reply(calls=[Call("look")]), Reply("Hi")) as looking,
    ):

        async def small_run():
            assert (await quiet.run())["status"] == "passed"

        async def save(body, kind):
            await loud.call("PUT /v1/agents/large/draft", body, headers={"Content-Type": kind}, timeout=300)

        async def play(answer, count, pattern="Hi"):
            odd.answers = [answer]
            await loud.run(suite(odd, count, pattern=pattern))

        async def message(answer):
            odd.answers = [answer]
            look = tool("look", step(HTTP, method="GET", url=odd.url))
            await loud.save({"model": looking.model(), "tools": [look]})
            await loud.say("Hi")

        await quiet.run(suite(usual, 5))
        as_json = json.dumps(suite(odd, 50_000, "word " * 100)).encode()
        yaml = as_yaml(suite(odd, 5_000, "word " * 1180))
        long = chat({"content": "word " * ((8 * MIB - 1000) // 5)})
        call = {"id": "c", "function": {"name": "look", "arguments": "{}"}}
        many, too_many = (chat({"tool_calls": [call] * count}) for count in (1000, 100_000))
        rows = Raw(200, json.dumps([{"id": n, "name": "word"} for n in range(250_000)]).encode())
        loads = {
            "Nothing": lambda: asyncio.sleep(2),
            "Saves 30 MB of JSON, 50,000 tests": lambda: save(as_json, "application/json"),
            "200 trials with a runaway pattern": lambda: play(chat({"content": "a" * 80}), 200, "^(a|aa)+(?=b)$"),
            "4 replies of 8 MiB": lambda: play(long, 4),
            "4 answers of 100,000 tool calls": lambda: play(too_many, 4),
            "4 trials with 1,000 tool calls in every answer": lambda: play(many, 4),
            "A production message whose tool answers 8 MB of JSON": lambda: message(rows),
            "Saves 30 MB of YAML, 5,000 tests": lambda: save(yaml, "application/yaml"),
        }
        for name, load in loads.items():
            start, busy = perf_counter(), asyncio.create_task(load())
            requests, runs = await asyncio.gather(times(lambda: quiet.call("GET /v1/me"), busy), times(small_run, busy))
            await busy
            print(f"| {name} | {perf_counter() - start:.1f} s | {requests} | {runs} |", flush=True)


if __name__ == "__main__":
    with running_stack() as running:
        asyncio.run(measure(running))
