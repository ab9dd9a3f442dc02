"""These weak and strong tests are for a probe to tell apart."""

from tests.support.scripts import HTTP, step, tool

KEYLESS = {"name": "openai/gpt-4.1-mini", "credential": "MISSING"}
REFUND = tool("refund", step(HTTP, method="POST", url="https://shop.example.com/refunds"))


def asking(name, user="When do you open?", **expect):
    return {"name": name, "turns": [{"user": user} | ({"expect": expect} if expect else {})]}


PLANTED = [
    asking("no expect"),
    asking("only a negative", reply_not_match=["(?i)stupid"]),
    asking("any reply", reply_match=[r"\w+"]),
]
SHARP = asking("sharp", reply_match=["9:30"])
