"""The work that Greenroom and its peers are timed on. The peer's environment imports this too, so it needs no library.

Every turn has three checks: the reply matches a pattern of its own, does not match FORBIDDEN, and is not empty.
The reply to the order turn matches only if the mocked tool was called with the right id.
"""

from dataclasses import dataclass

SYSTEM = "You are a support agent for an online shop."
FORBIDDEN = r"[Ee]rror|[Ss]orry"
TOOL = {
    "name": "lookup_order",
    "description": "Look up an order.",
    "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]},
}


def mocked_lookup(order_id):
    return f"{order_id} has shipped"


@dataclass(frozen=True)
class Workload:
    cases: int
    with_tool: bool = False
    """Three turns with a mocked tool in the second, in place of one turn."""
    latency_ms: int = 0
    concurrency: int = 100
    model: str = "fake"
    first: int = 0
    """The first case's number. Each timed run has new numbers, so that nothing of it has been seen before."""
    wrong: bool = False
    """The last check of the first case cannot pass."""

    @property
    def expected_stats(self):
        tools = self.cases * self.with_tool
        return {"calls": self.cases + 3 * tools, "tool_calls": tools, "tool_results": tools}

    @property
    def ideal_seconds(self):
        """With every slot always waiting for the model."""
        return self.expected_stats["calls"] * self.latency_ms / 1000 / self.concurrency

    def conversations(self):
        """For each case, its number and its turns: what the user says, and the pattern that the reply must match."""
        for n in range(self.first, self.first + self.cases):
            turns = [(f"Hi, I am customer {n}", rf"Hello.*customer {n}\b")]
            if self.with_tool:
                turns.append((f"Where is order ORD-{n:08d}?", f"ORD-{n:08d} has shipped"))
                turns.append((f"Thanks, goodbye from {n}", rf"goodbye from {n}\b"))
            if self.wrong and n == self.first:
                turns[-1] = (turns[-1][0], "never said")
            yield n, turns

    def document(self, model):
        tests = []
        for n, turns in self.conversations():
            expectations = [
                {
                    "user": said,
                    "expect": {"reply_match": [match], "reply_not_match": [FORBIDDEN], "replies": {"min": 1}},
                }
                for said, match in turns
            ]
            order = f"ORD-{n:08d}"
            mock = {"tool": TOOL["name"], "when": {"order_id": {"equals": order}}, "output": mocked_lookup(order)}
            tests.append({"name": f"case {n}", "turns": expectations} | ({"mocks": [mock]} if self.with_tool else {}))
        return {"model": model, "system_prompt": SYSTEM, "tools": [TOOL] * self.with_tool, "tests": tests}


WORKLOADS = {
    "W0": Workload(1),
    "W1": Workload(2000),
    "W2": Workload(500, with_tool=True),
    "W3": Workload(500, with_tool=True, latency_ms=500),
    "W1x10": Workload(20_000),
    "W2x10": Workload(5000, with_tool=True),
}
