"""Placeholders for personal data, put in as a request goes to the provider and taken out as the answer comes.

They are numbered in the order in which the contact wrote the values. The history is thus the only record of which is
which, and the same history gives the same placeholders wherever it comes from.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from unicodedata import normalize

from greenroom.core.errors import CouldNotRun
from greenroom.core.jsons import Json, as_text
from greenroom.core.messages import (
    AssistantMessage,
    Message,
    SystemMessage,
    ToolMessage,
    UserMessage,
)
from greenroom.document.agent.guardrails import Guardrail
from greenroom.runtime.http import json_in

MOST_VALUES = 1000
OTHER = "OTHER_"
_PLACEHOLDER = re.compile(r"<([A-Z0-9_]{1,220}_[0-9]{1,4})>")
_Span = tuple[int, int, str]


def over_texts(value: Json, change: Callable[[str], str]) -> Json:
    """The value with each text changed. A whole number is read as its digits, and becomes text if they change."""
    if isinstance(value, dict):
        return {change(key): over_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [over_texts(item, change) for item in value]
    if type(value) is int:
        return value if (changed := change(str(value))) == str(value) else changed
    return change(value) if isinstance(value, str) else value


def texts_in(value: Json) -> list[str]:
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(normalize("NFC", text))
        return text

    over_texts(value, collect)
    return texts


def _parsed(text: str) -> Json:
    """Escapes would hide a value from a search of the JSON's own text."""
    try:
        return json_in(text.encode(errors="backslashreplace")) if text[:1] in ("{", "[") else text
    except ValueError:
        return text


def _in_json(text: str, change: Callable[[str], str]) -> str:
    value = _parsed(text)
    return text if (changed := over_texts(value, change)) == value else as_text(changed)


def _defused(text: str) -> str:
    return _PLACEHOLDER.sub(r"[\1]", text)


def _occurrences(text: str, value: str) -> Iterator[tuple[int, int]]:
    """Not those inside a longer number."""
    start = -len(value)
    while (start := text.find(value, start + len(value))) >= 0:
        end = start + len(value)
        before, after = text[start - 1 : start] + value[0], value[-1] + text[end : end + 1]
        if not any(len(edge) == 2 and edge.isdecimal() for edge in (before, after)):
            yield start, end


class Masks:
    def __init__(self, guardrails: Iterable[Guardrail]) -> None:
        # A number with check digits may look like a phone's too.
        self._rules = sorted((each for each in guardrails if each.action == "mask"), key=lambda g: g.preset == "phone")
        self._placeholders: dict[tuple[str, str], str] = {}
        self._written: dict[str, str] = {}
        self._literal: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self._learnt: dict[str, list[_Span]] = {}
        self._hidden: dict[str, str] = {}
        self._overflowed = False

    def learn(self, text: str, prefix: str = "") -> None:
        """Give each value in the text a placeholder, if it has none. Call it under `with_timeout`."""
        if (text := normalize("NFC", text)) in self._learnt:
            return
        found = [(each, rule) for rule in self._rules for each in rule.find(text)]
        spans: list[_Span] = []
        for (start, end, value), rule in sorted(found, key=lambda pair: (pair[0].start, -pair[0].end)):
            if spans and end <= spans[-1][1]:
                continue
            if (key := (rule.kind, value)) not in self._placeholders:
                if len(self._written) >= MOST_VALUES and prefix:
                    # A long list from a tool stays in the history, and must not end the conversation for good.
                    spans.append((start, end, f"[{rule.kind}]"))
                    self._overflowed = True
                    self._hidden.clear()
                    continue
                if len(self._written) >= MOST_VALUES:
                    raise CouldNotRun("limit", f"At most {MOST_VALUES:,} values can be masked in a conversation.")
                self._counts[kind := prefix + rule.kind] += 1
                self._placeholders[key] = placeholder = f"<{kind}_{self._counts[kind]}>"
                self._written[placeholder] = text[start:end]
                self._literal.setdefault(text[start:end], placeholder)
                self._hidden.clear()
            spans.append((start, end, self._placeholders[key]))
        self._learnt[text] = spans
        self._hidden.pop(text, None)

    def hide(self, text: str) -> str:
        """The text with placeholders for the values learnt so far. A preset's is known however it is spelt."""
        if not self._written:
            return text
        if (whole := normalize("NFC", text)) not in self._hidden:
            pieces, done = [], 0
            for start, end, placeholder in sorted(self._spans(whole), key=lambda span: (span[0], -span[1])):
                if end > done:
                    pieces += [whole[done:start], placeholder]
                    done = end
            self._hidden[whole] = "".join([*pieces, whole[done:]])
        return text if self._hidden[whole] == whole else self._hidden[whole]

    def _spans(self, text: str) -> Iterator[_Span]:
        yield from self._learnt.get(text, ())
        for rule in self._rules:
            if (rule.preset or self._overflowed) and text not in self._learnt:
                for start, end, value in rule.find(text):
                    if placeholder := self._placeholders.get((rule.kind, value)):
                        yield start, end, placeholder
                    elif self._overflowed:
                        yield start, end, f"[{rule.kind}]"
        for value, placeholder in self._literal.items():
            yield from ((*span, placeholder) for span in _occurrences(text, value))

    def restore(self, value: Json) -> Json:
        return over_texts(value, lambda text: _PLACEHOLDER.sub(lambda m: self._written.get(m[0], m[0]), text))

    def restore_json(self, text: str) -> str:
        return _in_json(text.strip(), self.restore)

    def learn_from(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if isinstance(message, UserMessage):
                self.learn(_defused(message.text))

    def learn_in(self, value: Json, prefix: str) -> None:
        """These are numbered apart, so that they move no placeholder of what the contact wrote."""
        for text in texts_in(value):
            self.learn(_defused(text), prefix)

    def learn_the_rest(self, messages: Iterable[Message]) -> None:
        """What is in tool results, and what the agent has repeated from records that have changed since."""
        for message in messages:
            if isinstance(message, ToolMessage | AssistantMessage):
                calls = message.tool_calls if isinstance(message, AssistantMessage) else ()
                texts = [message.text, *(call.arguments for call in calls)]
                self.learn_in([_parsed(text) for text in texts if text], OTHER)

    def cover(self, value: Json) -> Json:
        """For the judge and the simulated user, which are providers too. Call it under `with_timeout`."""
        if not self._rules:
            return value
        self.learn_in(value, OTHER)
        return over_texts(value, lambda text: self.hide(_defused(text)))

    def for_provider(self, messages: Sequence[Message]) -> list[Message]:
        """Return copies of the messages with placeholders in place of the values learnt so far."""
        return [self._mask_message(message) for message in messages]

    def _mask_message(self, message: Message) -> Message:
        match message:
            case UserMessage():
                return UserMessage(self._hide_untrusted(message.text))
            case ToolMessage():
                return ToolMessage(message.call_id, _in_json(message.text, self._hide_untrusted))
            case SystemMessage():
                return SystemMessage(_in_json(message.text, self.hide))
            case AssistantMessage():
                calls = [replace(call, arguments=_in_json(call.arguments, self.hide)) for call in message.tool_calls]
                return AssistantMessage(_in_json(message.text, self.hide), calls, message.echo)

    def _hide_untrusted(self, text: str) -> str:
        # Neither a user nor a tool may write a placeholder.
        return self.hide(_defused(text))

    def hide_stored(self, value: Json) -> Json:
        """For a record, whose own field names and counts must stay as they are."""
        if isinstance(value, dict):
            return {key: self.hide_stored(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide_stored(item) for item in value]
        return value if type(value) is int and value < 10**8 else over_texts(value, self.hide)
