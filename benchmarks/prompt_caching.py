"""Measures what the input of tau-bench's airline conversations costs, in a run and in production.

The stand-in bills by each provider's cache rules, so these figures do not depend on the machine.

`caching` plays the 100 recordings as scripts, each with its own contact and clock. `caching-live` sends them to
production through each interface, twice: with the first contact alone and the rest eight at a time, and with eight from
the start. The recordings are read from `../shared/data`.

The best possible cost writes each block of the requests once and reads it after that, or never caches it where that is
cheaper, as if the future were known. No client can reach it, since an entry can be read only once its answer has begun.
OpenAI rounds each read down to 128 tokens, which alone adds 4.65%. The rest, on Anthropic's rules, is mostly writes
for a request that did not follow. A contact never waits for another's call to warm the cache, so eight who write at the
same instant to a cold one all miss. That adds 0.7% on OpenAI's rules and up to 1.7% on Anthropic's.

Inspect AI 0.3.299 plays the same conversations with its default caching and concurrency. Beside it Greenroom has
`context: false`, since Inspect AI sends no time or contact.
"""

import asyncio
import json
import sys
import tempfile
from functools import partial

from benchmarks.airline import MODELS, airline_model, airline_suite, read_recordings
from benchmarks.figure import Figure
from benchmarks.race import HERE, peer_python
from tests.support.client import Company
from tests.support.tau_bench import RECORDINGS

MOST_OF_BEST = 1.05
CONTACTS_AT_ONCE = 8


def _describe(bill):
    return f"{bill.paid / bill.best_possible:.3f}; {bill.paid / bill.list_price:.1%} of the list price"


def _near_best(work, what, bill):
    goal = f"{what}: input at most {MOST_OF_BEST} times the best possible"
    return Figure(work, goal, _describe(bill), bill.paid <= MOST_OF_BEST * bill.best_possible)


def _require_all_calls(who, recordings, bill):
    """Exit unless the model was asked for each recorded answer, and once more where a recording was cut."""
    answers = sum(message["role"] == "assistant" for each in recordings for message in each.messages)
    expected = answers + sum(each.messages[-1]["role"] == "tool" for each in recordings)
    if len(bill.charges) != expected:
        sys.exit(f"{who} did not do the work: the model saw {len(bill.charges)} calls, not {expected}")


async def _bill_of_run(stack, recordings, provider, *, context):
    async with Company.created_on(stack) as company, airline_model(recordings, provider) as model:
        await company.save(airline_suite(recordings, model.settings, context=context))
        run = await company.call(f"GET /v1/runs/{(await company.start())['id']}?wait=600", timeout=600)
    bill, usage = model.bill, run["usage"]
    _require_all_calls("Greenroom", recordings, bill)
    counted = usage["input_tokens"], usage["cache_read_tokens"], usage["cache_write_tokens"]
    if counted != (bill.list_price, bill.read, bill.written):
        sys.exit(f"The run's usage is not what the model billed: {usage}")
    return bill


async def _bill_of_inspect(recordings):
    python = await asyncio.to_thread(peer_python, "inspect")
    tools = [tool["name"] for tool in airline_suite(recordings, None)["tools"]]
    given = json.dumps({"tools": tools, "conversations": [each.messages for each in recordings]})
    async with airline_model(recordings, "anthropic") as model:
        with tempfile.TemporaryDirectory() as folder:
            command = [python, "-m", "benchmarks.peer.inspect_airline", model.url]
            environment = {"PYTHONPATH": str(HERE.parent), "HOME": folder}
            peer = await asyncio.create_subprocess_exec(
                *command, stdin=asyncio.subprocess.PIPE, cwd=folder, env=environment
            )
            await peer.communicate(given.encode())
    _require_all_calls("Inspect AI", recordings, model.bill)
    return model.bill


def in_a_run(track):
    if not RECORDINGS.exists():
        yield Figure("caching", "", "Not measured: it needs tau-bench's recordings", None)
        return
    recordings = read_recordings()
    for provider in MODELS:
        bill = asyncio.run(_bill_of_run(track.stack, recordings, provider, context=True))
        yield _near_best("caching", f"A run, on `{provider}` rules", bill)
    if not track.alone:
        # Inspect AI tells the model neither the time nor the contact, so here Greenroom does not either.
        own = asyncio.run(_bill_of_run(track.stack, recordings, "anthropic", context=False))
        peer = asyncio.run(_bill_of_inspect(recordings))
        figure = ", against ".join(f"{it.paid:,.0f} tokens ({it.paid / it.list_price:.1%})" for it in (own, peer))
        # The two write tools and results with a little different JSON, so the share of the list price must hold too.
        met = own.paid <= peer.paid and own.paid / own.list_price <= peer.paid / peer.list_price
        yield Figure("caching", "Input costs no more than Inspect AI's", figure, met)


def _texts(recording, role):
    return (message["content"] for message in recording.messages if message["role"] == role)


async def through_messages(company, recording, contact):
    results = _texts(recording, "tool")
    for text in _texts(recording, "user"):
        answer = await company.say(text, contact=contact)
        while calls := answer["tool_calls"]:
            given = [{"id": call["id"], "result": next(results)} for call in calls]
            answer = await company.say(contact=contact, tool_results=given)


async def through_chat_completions(company, recording, contact):
    results, history = _texts(recording, "tool"), []
    for text in _texts(recording, "user"):
        history.append({"role": "user", "content": text})
        while history[-1]["role"] != "assistant":
            request = {"model": "support", "messages": history, "user": contact}
            history.append((await company.call("POST /v1/chat/completions", request))["choices"][0]["message"])
            for call in history[-1].get("tool_calls") or ():
                history.append({"role": "tool", "tool_call_id": call["id"], "content": next(results)})


async def _bill_of_production(stack, recordings, provider, interface, *, first_alone):
    async with Company.created_on(stack) as company, airline_model(recordings, provider) as model:
        await company.save(airline_suite(recordings, model.settings) | {"tests": []})
        waiting = enumerate(recordings)

        async def talk():
            for number, recording in waiting:
                await interface(company, recording, f"passenger-{number}")

        if first_alone:
            await interface(company, next(waiting)[1], "passenger-0")
        await asyncio.gather(*(talk() for _ in range(CONTACTS_AT_ONCE)))
    _require_all_calls("Greenroom", recordings, model.bill)
    return model.bill


def in_production(track):
    if not RECORDINGS.exists():
        yield Figure("caching-live", "", "Not measured: it needs tau-bench's recordings", None)
        return
    recordings = read_recordings()
    for interface, name in ((through_messages, "Messages"), (through_chat_completions, "Chat completions")):
        for provider in MODELS:
            play = partial(_bill_of_production, track.stack, recordings, provider, interface)
            yield _near_best("caching-live", f"{name}, on `{provider}` rules", asyncio.run(play(first_alone=True)))
            burst = asyncio.run(play(first_alone=False))
            yield Figure(
                "caching-live", "The same, when eight contacts meet a cold cache at once", _describe(burst), None
            )
