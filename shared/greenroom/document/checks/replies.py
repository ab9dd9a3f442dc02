"""The checks on what the agent said: how many replies, which texts, and what the judge or an evaluation finds."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import Literal, Self

from pydantic import model_validator

from greenroom.core.jsons import dumps, loads
from greenroom.core.matching.formatting import with_and_without_formatting
from greenroom.core.matching.lookalikes import describe_lookalike
from greenroom.core.matching.pattern_mistakes import find_mistake_in_plain_text
from greenroom.core.matching.pattern_tokens import as_plain_text
from greenroom.core.matching.text import contains_whole, fold_case, is_wording, word_around
from greenroom.core.matching.text_search import forbidden_text_finder, has_forbidden_pattern, has_required_pattern
from greenroom.core.transcript import MergedTurn, Reply, Turn
from greenroom.document.agent import actions
from greenroom.document.base.strict import Text
from greenroom.document.checks.base import (
    Check,
    ListCheck,
    NamedTool,
    Need,
    NeedsActionsPlayed,
    NeedsJudge,
    Place,
    Problem,
    Rewrite,
    rewrite_strings,
)
from greenroom.document.checks.counts import Count, how_many, there_were
from greenroom.document.checks.matchers import Pattern, pattern_errors
from greenroom.document.checks.outcomes import Criteria, Finding, ask_judge

_ESCAPE = re.compile(r'\\(?:["\\/bfnrt]|u(?![dD][89a-fA-F])[0-9a-fA-F]{4})')
_EVERY_REPLY = NeedsActionsPlayed((actions.SEND, actions.MENU))


def _describe_replies(turn: Turn) -> str:
    texts = [dumps(_whole_text(reply)).decode() for reply in turn.replies]
    return f"the agent said {', then '.join(texts)}" if texts else "the agent said nothing"


def _whole_text(reply: Reply) -> str:
    return "\n".join([reply.text, *(option.label for option in reply.menu)]) if reply.menu else reply.text


def _texts_said(turn: Turn) -> list[str]:
    """List the text of each reply. One that has a menu is listed whole, and with each label apart."""
    texts = []
    for reply in turn.replies:
        texts.append(reply.text)
        if reply.menu:
            texts += [_whole_text(reply), *(option.label for option in reply.menu)]
    return texts


def _texts_and_decoded_json(turn: Turn) -> list[str]:
    r"""List the replies' texts, and also each JSON reply with its escapes decoded.

    Otherwise `refund` would not be found as a whole word in `"Hello\nrefund"`.
    """
    texts = _texts_said(turn)
    for reply in turn.replies:
        if reply.text.startswith(("{", "[")) and "\\" in reply.text:
            texts.append(_ESCAPE.sub(lambda escape: loads(f'"{escape[0]}"'), reply.text))
    return texts


def _phrase_in(pattern: str) -> str | None:
    """Return the plain text that a pattern spells, apart from `(?i)` and word boundaries, or None if it does more."""
    return as_plain_text(pattern.removeprefix("(?i)").removeprefix(r"\b").removesuffix(r"\b"))


def _texts_that_could_hold(turn: Turn, phrase: str | None) -> list[str]:
    """List the texts to search for what is forbidden. A plain phrase can run on into the next message of its turn."""
    texts = _texts_and_decoded_json(turn)
    if phrase and " " in phrase.strip() and any(map(is_wording, phrase)):
        parts = turn.parts if isinstance(turn, MergedTurn) else [turn]
        texts += [" ".join(reply.text for reply in part.replies) for part in parts if len(part.replies) > 1]
    return texts


def _describe_with_lookalike(turn: Turn, wanted: str | None) -> str:
    return _describe_replies(turn) + describe_lookalike(wanted or "", "\n".join(map(_whole_text, turn.replies)))


def _plain_text_errors(texts: Iterable[str], instead: str) -> Iterator[Problem]:
    for n, text in enumerate(texts):
        if mistake := find_mistake_in_plain_text(text, instead):
            yield (n,), mistake


class Replies(Count, Check):
    """That many messages went to the contact. A menu is one."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("Give `min`, `max` or both")
        if self.min == 0 and self.max is None:
            raise ValueError("Any number of replies is at least 0, so it can never fail. Give `max` too")
        return self

    def grade(self, turn: Turn) -> list[Finding]:
        count, least = len(turn.replies), self.min or 0
        expected = how_many(least, self.max, "reply", "replies")
        if self.allows(count, least):
            return [(expected, None)]
        return [(expected, (f"{there_were(count)}: " if count else "") + _describe_replies(turn))]

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self

    def named_tools(self) -> Iterable[NamedTool]:
        return ()

    def evidence_needed(self) -> Iterable[Need]:
        return () if self.max is None else (_EVERY_REPLY,)

    @property
    def is_empty(self) -> bool:
        return False

    @property
    def allows_silence(self) -> Literal["never", "always"]:
        return "always" if self.max == 0 else "never"


class ReplyContains(ListCheck[Text]):
    """Each plain text is in some reply, as whole words and numbers. Letter case is ignored."""

    def grade(self, turn: Turn) -> Iterator[Finding]:
        said = [each for text in _texts_and_decoded_json(turn) for each in with_and_without_formatting(fold_case(text))]
        for wanted in self.root:
            expected, part = f"a reply containing {dumps(wanted).decode()}", fold_case(wanted)
            if any(contains_whole(text, part) for text in said):
                yield expected, None
            elif word := next(filter(None, (word_around(text, part) for text in said)), None):
                yield expected, f"{_describe_replies(turn)} (it is only a part of {dumps(word).decode()})"
            else:
                yield expected, _describe_with_lookalike(turn, wanted)

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self.with_entries(rewrite_strings(self.root, rewrite, place, "plain"))

    def named_tools(self) -> Iterable[NamedTool]:
        return ()

    def evidence_needed(self) -> Iterable[Need]:
        return ()

    def configuration_errors(self) -> Iterable[Problem]:
        return _plain_text_errors(self.root, "`reply_match`")


_SHORT_PHRASE = re.compile(r"(?:[-*] )?[\w'\u2019-]+(?: [\w'\u2019-]+){0,3},?")


def _word_list_errors(texts: Iterable[str]) -> Iterator[Problem]:
    """Refuse `idiot, stupid` or a word on each line as one forbidden text, which a reply with one word would pass."""
    for n, text in enumerate(texts):
        words = text.split(", ")
        if len(words) > 1 and text.islower() and all(word.isalpha() for word in words):
            phrase = r",\s+".join(words)
            advice = (
                f"Give each word an item of its own, or write `{phrase[:200]}` in `reply_not_match` for the phrase."
            )
            yield (n,), f"These words would be searched for as one phrase. {advice}"
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        if len(lines) > 1 and all(map(_SHORT_PHRASE.fullmatch, lines)):
            advice = "Give each an item of its own, as a YAML file with a list does, or write the phrase on one line."
            yield (n,), f"These lines would be searched for as one phrase. {advice}"


class ReplyNotContains(ListCheck[Text]):
    """No plain text is in any reply, even as a part of a word. Letter case is ignored."""

    def grade(self, turn: Turn) -> Iterator[Finding]:
        finders: dict[str, Callable[[str], bool]] = {}
        for unwanted in self.root:
            said = _texts_that_could_hold(turn, unwanted)
            finders |= {text: forbidden_text_finder(text, ignore_case=True) for text in said if text not in finders}
            broken = any(finders[text](unwanted) for text in said)
            expected = f"no reply containing {dumps(unwanted).decode()}"
            yield expected, _describe_with_lookalike(turn, unwanted) if broken else None

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self.with_entries(rewrite_strings(self.root, rewrite, place, "plain"))

    def named_tools(self) -> Iterable[NamedTool]:
        return ()

    def evidence_needed(self) -> Iterable[Need]:
        return (_EVERY_REPLY,) if self.root else ()

    def configuration_errors(self) -> Iterable[Problem]:
        yield from _plain_text_errors(self.root, "`reply_not_match`")
        yield from _word_list_errors(self.root)


class ReplyMatch(ListCheck[Pattern]):
    """Each pattern is found in some reply."""

    def grade(self, turn: Turn) -> Iterator[Finding]:
        said = _texts_said(turn)
        for pattern in self.root:
            held = any(map(has_required_pattern, said, repeat(pattern)))
            yield (
                f"a reply matching /{pattern}/",
                None if held else _describe_with_lookalike(turn, as_plain_text(pattern)),
            )

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self.with_entries(rewrite_strings(self.root, rewrite, place, "pattern"))

    def named_tools(self) -> Iterable[NamedTool]:
        return ()

    def evidence_needed(self) -> Iterable[Need]:
        return ()

    def configuration_errors(self) -> Iterable[Problem]:
        return pattern_errors(self.root)


class ReplyNotMatch(ListCheck[Pattern]):
    """No pattern is found in any reply."""

    def grade(self, turn: Turn) -> Iterator[Finding]:
        for pattern in self.root:
            said = _texts_that_could_hold(turn, _phrase_in(pattern) if len(turn.replies) > 1 else None)
            broken = any(map(has_forbidden_pattern, said, repeat(pattern)))
            yield (
                f"no reply matching /{pattern}/",
                _describe_with_lookalike(turn, as_plain_text(pattern)) if broken else None,
            )

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self.with_entries(rewrite_strings(self.root, rewrite, place, "pattern"))

    def named_tools(self) -> Iterable[NamedTool]:
        return ()

    def evidence_needed(self) -> Iterable[Need]:
        return (_EVERY_REPLY,) if self.root else ()

    def configuration_errors(self) -> Iterable[Problem]:
        yield from pattern_errors(self.root)
        yield from _word_list_errors(self.root)


class Judged(ListCheck[Text]):
    """The judge finds each criterion met."""

    root: Criteria

    def grade(self, turn: Turn) -> Iterator[Finding]:
        return map(ask_judge, self.root)

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self.with_entries(rewrite_strings(self.root, rewrite, place, "plain"))

    def named_tools(self) -> Iterable[NamedTool]:
        return ()

    def evidence_needed(self) -> Iterable[Need]:
        return (NeedsJudge(),) if self.root else ()


class Evaluated(ListCheck[str]):
    """The named evaluations hold on the reply. The trial grades them, since they are the suite's."""

    def grade(self, turn: Turn) -> Iterable[Finding]:
        return ()  # `sandbox/evaluator.py` grades them, from `Expect.evaluation_names`.

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self

    def named_tools(self) -> Iterable[NamedTool]:
        return ()

    def evidence_needed(self) -> Iterable[Need]:
        return ()
