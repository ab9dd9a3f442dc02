"""Finds other tools' syntax, such as `file://` and `{% if %}`, which would reach a model as it is written.

Only new text is refused for it, so that a document which was saved with it can still be edited and run.
"""

import re
from collections.abc import Iterator

from greenroom.core.errors import Fault, pointer_to
from greenroom.core.json_values import strings_in
from greenroom.core.jsons import JsonObject
from greenroom.document.base.other_tools import FILE_ADVICE
from greenroom.document.base.templates import LITERAL_BRACES

_PROMPTS = ("system_prompt", "user_prompt", "first_message")
_FILE = re.compile(r"\s*file://[^\n]+\s*")
_TEXT_FILE = re.compile(r"file://(?!/)[^\n]+\.(?:md|txt|j2|json|jsonl|ya?ml|csv|py|js)(?::\w+)?\s*")
"""Outside a prompt, `file:///etc/passwd` or the address of an image may be just what a test means to send."""
_ONLY_FILLS = "Templates only fill in `{{ variable }}`, and have no conditions, loops or filters."
_LOGIC = {
    re.compile(r"\{%[-+]?\s*(?:if|unless|for|set|assign|case|macro|block|extends|raw)\b"): (
        f"{_ONLY_FILLS} Put the text that varies in a variable. For a literal `{{%`, write `{{{{ '{{%' }}}}`."
    ),
    re.compile(r"\{%[-+]?\s*include\b"): f"{FILE_ADVICE} For a literal `{{%`, write `{{{{ '{{%' }}}}`.",
    re.compile(r"\{\{ *(?:[#^](?:if|each|unless|with)\b|[\w.]++ *+\| *+\w[^{}\n\"]*+\}\})"): (
        f"{_ONLY_FILLS} Put the text that varies in a variable. For a literal `{{{{`, write `{LITERAL_BRACES}`."
    ),
}
_LOGIC_MARK = re.compile(rb"\{(?:%|\{ *(?:[#^]|[\w.]++ *+\|))")


def may_hold_foreign_syntax(written: bytes) -> bool:
    """Return whether a document's JSON is worth searching, which takes far longer than this."""
    return b"file://" in written or _LOGIC_MARK.search(written) is not None


def _is_template(place: tuple[str | int, ...]) -> bool:
    return place[0] in _PROMPTS or (place[0] == "tools" and place[2] in ("steps", "result"))


def find_foreign_syntax(document: JsonObject) -> Iterator[tuple[str, Fault]]:
    """Yield each text of a valid document that is in another tool's syntax, with its fault."""
    for place, text in strings_in(document):
        is_sent = place[-1] in ("user", "scenario", "description") or not {"variables", "criteria"}.isdisjoint(place)
        if _FILE.fullmatch(text) if place[0] in _PROMPTS else is_sent and _TEXT_FILE.fullmatch(text):
            yield text, Fault(pointer_to(*place), f"`file://` would be sent as text. {FILE_ADVICE}")
        elif _is_template(place) and (why := next((why for logic, why in _LOGIC.items() if logic.search(text)), None)):
            yield text, Fault(pointer_to(*place), why)
