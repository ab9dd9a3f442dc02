"""The work that Greenroom and its peers are timed on. The peer's environment imports this too, so it needs no library.

Every turn has three checks: the reply matches a pattern of its own, does not match FORBIDDEN, and is not empty.
The reply to the order turn matches only if the mocked tool was called with the right id.
"""

import json
from dataclasses import dataclass
from typing import Literal

SYSTEM = "You are a support agent for an online shop."
FORBIDDEN = r"[Ee]rror|[Ss]orry"
TOOL = {
    "name": "lookup_order",
    "description": "Look up an order.",
    "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]},
}


LONG_LOOKUPS = 7
LONG_SYSTEM = SYSTEM + "".join(
    f"\n- Rule {n}: confirm who the customer is, and get a clear yes, before you change order type {n}."
    for n in range(62)
)
LONG_TOOLS = [
    {
        "name": f"change_order_{n}",
        "description": "Change a pending order, once the customer has agreed to every detail of the change. " * 3,
        "parameters": {
            "type": "object",
            "properties": {
                name: {"type": "string", "description": f"The {name}, exactly as an earlier lookup gave it."}
                for name in ("order_id", "item_id", "payment_id")
            },
        },
    }
    for n in range(13)
]


@dataclass(frozen=True)
class Workload:
    cases: int
    with_tool: bool = False
    """Three turns with a mocked tool in the second, in place of one turn."""
    kind: Literal["plain", "long", "http", "judged", "dataset"] = "plain"
    latency_ms: int = 0
    concurrency: int = 100
    model: str = "fake"
    first: int = 0
    """The first case's number. Each timed run has new numbers, so that nothing of it has been seen before."""
    wrong: bool = False
    """The last check of the first case cannot pass."""

    @property
    def lookups(self):
        """In each case."""
        return LONG_LOOKUPS if self.kind == "long" else int(self.with_tool)

    @property
    def system(self):
        return LONG_SYSTEM if self.kind == "long" else SYSTEM

    @property
    def tools(self):
        return [TOOL] * self.with_tool + LONG_TOOLS * (self.kind == "long")

    @property
    def expected_stats(self):
        tools = self.cases * self.lookups
        other_calls = 2 if self.with_tool or self.kind == "judged" else 1
        return {"calls": self.cases * other_calls + 2 * tools, "tool_calls": tools, "tool_results": tools}

    @property
    def ideal_seconds(self):
        """With every slot always waiting for the model."""
        return self.expected_stats["calls"] * self.latency_ms / 1000 / self.concurrency

    def lookup(self, order_id):
        """What the mocked tool answers."""
        status = f"{order_id} has shipped"
        if self.kind != "long":
            return status
        items = [{"item_id": f"{order_id}-{n}", "name": "Desk lamp", "price": 19.5 + n, "size": "M"} for n in range(11)]
        return json.dumps({"status": status, "items": items})

    def _orders(self, n):
        return [f"ORD-{(n * self.lookups + each) % 10**8:08d}" for each in range(self.lookups)]

    def conversations(self):
        """For each case, its number and its turns: what the user says, and the pattern that the reply must match."""
        for n in range(self.first, self.first + self.cases):
            turns = [(f"Hi, I am customer {n}", rf"Hello.*customer {n}\b")]
            if self.with_tool:
                turns += [(f"Where is order {order}?", f"{order} has shipped") for order in self._orders(n)]
                turns.append((f"Thanks, goodbye from {n}", rf"goodbye from {n}\b"))
            if self.wrong and n == self.first:
                turns[-1] = (turns[-1][0], "never said")
            yield n, turns

    def _mock(self, order):
        if self.kind == "http":
            answer = {"status": 200, "data": self.lookup(order)}
            return {"tool": TOOL["name"], "step": "get", "when": {"query.id": {"equals": order}}, "output": answer}
        return {"tool": TOOL["name"], "when": {"order_id": {"equals": order}}, "output": self.lookup(order)}

    def _test(self, n, turns):
        if self.kind == "judged":
            [(said, match)] = turns
            history = [{"role": "user", "text": said}]
            return {"name": f"case {n}", "type": "next_reply", "history": history, "criteria": [match]}
        expectations = [
            {"user": said, "expect": {"reply_match": [match], "reply_not_match": [FORBIDDEN], "replies": {"min": 1}}}
            for said, match in turns
        ]
        mocks = {"mocks": [self._mock(order) for order in self._orders(n)]} if self.with_tool else {}
        return {"name": f"case {n}", "turns": expectations} | mocks

    def _as_dataset(self):
        cases = [
            {"name": f"case {n}", "variables": {"said": said}, "expected": {"greets": match}}
            for n, [(said, match)] in self.conversations()
        ]
        expect = {"reply_not_match": [FORBIDDEN], "replies": {"min": 1}}
        return {
            "user_prompt": "{{ said }}",
            "evaluations": [{"name": "greets", "path": "$.body.text", "type": "string", "operator": "matches"}],
            "datasets": [{"name": "greetings", "evaluations": ["greets"], "expect": expect, "cases": cases}],
        }

    def document(self, model):
        agent = {"model": model, "system_prompt": self.system, "tools": self.tools}
        if self.kind == "http":
            request = {
                "method": "GET",
                "url": "https://shop.example.com/orders",
                "query": {"id": "{{ args.order_id }}"},
            }
            step = {"id": "get", "action": "actions/network/http/request/send", "input": request}
            agent["tools"] = [TOOL | {"steps": [step], "result": "{{ steps.get.data }}"}]
        if self.kind == "dataset":
            return agent | self._as_dataset()
        return agent | {"tests": [self._test(n, turns) for n, turns in self.conversations()]}


WORKLOADS = {
    "W0": Workload(1),
    "W1": Workload(2000),
    "W2": Workload(500, with_tool=True),
    "W3": Workload(500, with_tool=True, latency_ms=500),
    "W1x10": Workload(20_000),
    "W2x10": Workload(5000, with_tool=True),
}
