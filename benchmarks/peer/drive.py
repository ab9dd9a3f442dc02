"""The peer: pydantic-evals over a hand-written agent loop. `python -m benchmarks.peer.drive CLIENT URL WORKLOAD`.

CLIENT is `raw`, bare aiohttp, or `sdk`, the openai SDK on its aiohttp backend. It runs in an environment of its own.
"""

import contextlib
import json
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import uvloop
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator
from pydantic_evals.reporting import EvaluationReportAdapter

from benchmarks.workloads import FORBIDDEN, Workload


@dataclass
class TurnChecks(Evaluator):
    async def evaluate_async(self, ctx):
        return self.evaluate(ctx)

    def evaluate(self, ctx):
        results = {}
        for n, ((_, match), reply) in enumerate(zip(ctx.inputs, ctx.output, strict=True)):
            results[f"match{n}"] = bool(re.search(match, reply))
            results[f"not_match{n}"] = not re.search(FORBIDDEN, reply)
            results[f"non_empty{n}"] = bool(reply.strip())
        return results


@contextlib.asynccontextmanager
async def raw(url):
    import aiohttp

    async with aiohttp.ClientSession(raise_for_status=True) as client:

        async def complete(**request):
            async with client.post(f"{url}/chat/completions", json=request) as answer:
                return (await answer.json())["choices"][0]["message"]

        yield complete


@contextlib.asynccontextmanager
async def sdk(url):
    import openai

    async with openai.AsyncOpenAI(base_url=url, api_key="x", http_client=openai.DefaultAioHttpClient()) as client:

        async def complete(**request):
            return (await client.chat.completions.create(**request)).choices[0].message.model_dump(exclude_none=True)

        yield complete


async def main(client, url, workload):
    offered = (
        {"tools": [{"type": "function", "function": tool} for tool in workload.tools]} if workload.with_tool else {}
    )
    async with {"raw": raw, "sdk": sdk}[client](url) as complete:

        async def converse(turns):
            messages, replies = [{"role": "system", "content": workload.system}], []
            for said, _ in turns:
                messages.append({"role": "user", "content": said})
                while messages[-1]["role"] != "assistant":
                    messages.append(await complete(model="fake", messages=messages, **offered))
                    for call in messages[-1].get("tool_calls") or ():
                        result = workload.lookup(**json.loads(call["function"]["arguments"]))
                        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
                replies.append(messages[-1]["content"])
            return replies

        started = time.perf_counter(), time.process_time()
        cases = [Case(name=f"case {n}", inputs=turns) for n, turns in workload.conversations()]
        dataset = Dataset(name="bench", cases=cases, evaluators=[TurnChecks()])
        report = await dataset.evaluate(converse, max_concurrency=workload.concurrency, progress=False)
    # It saves nothing by itself.
    Path("report.json").write_bytes(EvaluationReportAdapter.dump_json(report))  # noqa: ASYNC240
    passed = sum(
        not case.evaluator_failures and all(a.value for a in case.assertions.values()) for case in report.cases
    )
    work = {"wall": time.perf_counter() - started[0], "cpu": time.process_time() - started[1]}
    print(json.dumps({"passed": passed, "work": work}))


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1], sys.argv[2], Workload(**json.loads(sys.argv[3]))))
