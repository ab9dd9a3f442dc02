"""Run by test_litellm.py in a process of its own. It calls every format, and reports what else happened."""

import asyncio
import json
import os
import sys
import threading

from greenroom.core.errors import CouldNotRun
from greenroom.core.messages import UserMessage
from greenroom.document.agent.model_settings import ModelSettings
from greenroom.outbound.egress import Egress
from greenroom.outbound.models import Models
from greenroom.runtime.model import ModelRequest
from tests.support.providers import LOOPBACK, MODELS, ProviderServer

report = {"imported_on_the_loop": False, "other_connections": []}


def watch(port):
    def hook(event, arguments):
        if event == "import" and arguments[0] == "litellm" and threading.current_thread() is threading.main_thread():
            report["imported_on_the_loop"] = True
        if event in ("socket.connect", "socket.getaddrinfo"):
            target = arguments[1] if event == "socket.connect" else arguments[:2]
            if tuple(target[:2]) != ("127.0.0.1", port):
                report["other_connections"].append(str(target))
                raise OSError("Stopped before it left the process")

    sys.addaudithook(hook)


async def main():
    async with ProviderServer() as server, Egress(LOOPBACK) as egress:
        watch(server.port)
        models = Models(egress)

        async def ask(name, **params):
            settings = ModelSettings.model_validate(server.model(name=name, params=params))
            picture = UserMessage(f"{server.url}/picture.png")
            await models.open(settings, "key", 1).complete(ModelRequest([picture], [], 60))

        await ask(MODELS["chat"])
        report["imported_for_chat"] = "litellm" in sys.modules
        names = [*MODELS.values(), "anthropic/ollama/a", "anthropic/huggingface/a/b", "gemini/ollama/a", "gemini/a"]
        for name in names:
            await ask(name, temperature=1)
        try:
            await ask("anthropic/claude-opus-5", top_p=0.5)
        except CouldNotRun:
            report["unfit_param"] = "refused"
        assert len(server.received) == 1 + len(names)
    report.update({"read_dotenv": "FROM_DOTENV" in os.environ, "tasks_left": len(asyncio.all_tasks()) - 1})
    print(json.dumps(report))


if __name__ == "__main__":
    asyncio.run(main())
