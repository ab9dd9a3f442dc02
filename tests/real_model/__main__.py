"""`make real-model`: a real language model answers runs, through `check`.

The model is tiny and a poor agent, so tests fail. This exits 0 if every trial was judged, on tokens that the model's
server counted.
"""

import asyncio
import sys

from greenroom.core.printable import printable
from greenroom.dev.errors import CannotStart
from greenroom.dev.launch import running_stack
from tests.real_model.scenarios import SCENARIOS
from tests.real_model.serving import served_model
from tests.support.client import Company

WAIT_SECONDS = 900


def is_sound(trial):
    usage = trial["usage"]
    counted = usage["input_tokens"] > 0 and usage["output_tokens"] > 0 and not usage["estimated"]
    return trial["status"] in ("passed", "failed") and counted


def lines_of(trial):
    usage = trial["usage"]
    tokens = f"{usage['input_tokens']} tokens in, {usage['output_tokens']} out"
    yield f"{trial['test']}: {trial['status']} ({tokens}{', estimated' if usage['estimated'] else ''})"
    for turn in trial["turns"]:
        yield f"  contact: {turn['user']}"
        yield from (f"  call:    {call['name']}({call['args']})" for call in turn["tool_calls"])
        yield from (f"  model:   {reply['text']}" for reply in turn["replies"])
    if trial["reason"]:
        yield f"  reason:  {trial['reason']}"


async def play(company, agent, document):
    """Prints the document's trials, and returns them."""
    line = f"POST /v1/agents/{agent}/check?wait={WAIT_SECONDS}"
    answer = await company.send(line, document, timeout=WAIT_SECONDS + 30)
    print(f"\n{line} answered {answer.status_code}", flush=True)
    if not answer.content or "run" not in answer.json():
        sys.exit(f"There is no finished run. {printable(answer.text)}")
    trials = await company.trials(answer.json()["run"])
    for trial in trials:
        print("", *map(printable, lines_of(trial)), sep="\n")
    return trials


async def play_all(stack, model):
    async with Company(stack.url, stack.api_key) as company:
        return [trial for agent, build in SCENARIOS.items() for trial in await play(company, agent, build(model))]


def main():
    try:
        with served_model() as model, running_stack() as stack:
            trials = asyncio.run(play_all(stack, model))
    except CannotStart as error:
        sys.exit(str(error))
    sound, passed = sum(map(is_sound, trials)), sum(trial["status"] == "passed" for trial in trials)
    print(f"\n{sound} of {len(trials)} trials were judged with real token counts, and {passed} passed.")
    sys.exit(0 if trials and sound == len(trials) else 1)


if __name__ == "__main__":
    main()
