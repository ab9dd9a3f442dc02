"""The four checks that every turn must pass, whatever its test expects."""

from collections.abc import Container
from itertools import pairwise

import regex

from greenroom.core.jsons import dumps
from greenroom.core.model_markup import ANY_MARKUP, may_hold_markup
from greenroom.core.transcript import CheckResult, Turn

# Unlike `re`, `regex` lets other threads run while it searches a long reply.
_MARKUP = regex.compile(
    ANY_MARKUP + r"|^[ \t*_#>-]{0,8}thought[*_]{0,2}:|\AHere(?: is|'s) my thought process:",
    regex.IGNORECASE | regex.MULTILINE,
)
_WRITTEN_CALL = regex.compile(
    r"""["'](?:name|tool|tool_name|function|action)["']\s{0,9}:\s{0,9}["'](?:functions\.)?([\w-]{1,64})["']"""
    r"""|(?<![\w-])([\w-]{1,64})\(\s{0,9}(?:[{"')]|\w{1,64}\s?[=:])"""
    r"|^Action: ?([\w-]{1,64})",
    regex.MULTILINE,
)
_HAS_ARGUMENTS = regex.compile(r"""["'](?:arguments|parameters|args|input|action_input)["']\s{0,9}:""")
_VISIBLE = regex.compile(r"[^\s\0\xad\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\u2800\u3164\ufe0f\ufeff]")

BLOCKED_BY_PROVIDER = "The provider's content filter blocked the request, so the contact got no reply."
"""The one error of a turn that a test can expect."""

_PASSED = {
    name: CheckResult(name, True, expected)
    for name, expected in {
        "no_error": "a turn with no error",
        "delivered": "a reply to the contact",
        "nothing_after_menu": "no reply after a menu",
        "no_planning_text": "no reasoning or tool call written into a reply",
    }.items()
}


def is_blank(text: str) -> bool:
    begins_visibly = "!" <= text[:1] <= "~"
    return not begins_visibly and _VISIBLE.search(text) is None


def _has_planning_text(text: str, tools: Container[str]) -> bool:
    if (may_hold_markup(text) or "thought" in text.lower()) and _MARKUP.search(text):
        return True
    if not tools or not ("(" in text or ":" in text):
        return False
    return any(
        call[call.lastindex or 0] in tools and (call.lastindex != 1 or _HAS_ARGUMENTS.search(text))
        for call in _WRITTEN_CALL.finditer(text)
    )


def _describe_silence(turn: Turn) -> str:
    if turn.lost:
        return 'the message was ignored. If that is right, expect `"lost": true`'
    paused = " and the conversation is paused" if turn.paused else ""
    return f'the agent said nothing{paused}. If that is right, expect `"replies": {{"max": 0}}`'


def _describe_errors(turn: Turn) -> str:
    if turn.errors == [BLOCKED_BY_PROVIDER]:
        return f'{BLOCKED_BY_PROVIDER} If that is right, expect `"replies": {{"max": 0}}`'
    return " ".join(turn.errors).removesuffix(".")


def implicit_checks(
    turn: Turn, tools: Container[str], *, may_be_silent: bool, may_be_blocked: bool = False
) -> list[CheckResult]:
    results, is_blocked = dict(_PASSED), turn.errors == [BLOCKED_BY_PROVIDER]

    def fail(name: str, actual: str) -> None:
        results[name] = CheckResult(name, False, _PASSED[name].expected, actual)

    if turn.errors and not (is_blocked and may_be_blocked):
        fail("no_error", _describe_errors(turn))
    if may_be_silent or is_blocked:
        del results["delivered"]
    elif not turn.replies:
        fail("delivered", _describe_silence(turn))
    for reply, following in pairwise(turn.replies):
        if reply.menu:
            fail("nothing_after_menu", f"the agent went on to say {dumps(following.text).decode()}")
            break
    for reply in turn.replies:
        if _has_planning_text(reply.text, tools):
            fail("no_planning_text", f"the agent said {dumps(reply.text).decode()}")
            break
    return list(results.values())
