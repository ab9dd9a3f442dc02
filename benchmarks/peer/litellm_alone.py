"""litellm's own cost: bare `acompletion` calls. `python -m benchmarks.peer.litellm_alone URL WORKLOAD`."""

import asyncio
import json
import re
import sys
import time

import litellm
import uvloop

from benchmarks.workloads import SYSTEM, Workload


async def main(url, workload):
    async def reply_to(said):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": said}]
        answer = await litellm.acompletion(workload.model, messages, api_base=url, api_key="x")
        return answer.choices[0].message.content

    async def play(cases):
        return [(match, await reply_to(said)) for _, [(said, match)] in cases]

    # The first call imports more of litellm, and so belongs to its start-up.
    cases = workload.conversations()
    first = await play([next(cases)])
    started = time.perf_counter(), time.process_time()
    played = await asyncio.gather(*(play(cases) for _ in range(workload.concurrency)))
    work = {"wall": time.perf_counter() - started[0], "cpu": time.process_time() - started[1]}
    passed = sum(bool(re.search(match, reply)) for each in (first, *played) for match, reply in each)
    print(json.dumps({"passed": passed, "work": work}))


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1], Workload(**json.loads(sys.argv[2]))))
