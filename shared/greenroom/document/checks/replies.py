"""The checks on what the agent said: how many replies, which patterns, and what the judge or an evaluation finds."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, Self

from pydantic import model_validator

from greenroom.core.jsons import dumps, loads
from greenroom.core.patterns import is_found
from greenroom.core.transcript import Reply, Turn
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
from greenroom.document.checks.matchers import Pattern, javascript_literals
from greenroom.document.checks.outcomes import Criteria, Finding, ask_judge

_ESCAPE = re.compile(r'\\["\\/bfnrt]')
_EVERY_REPLY = NeedsActionsPlayed((actions.SEND, actions.MENU))


def _describe_replies(turn: Turn) -> str:
    texts = [dumps(_whole_text(reply)).decode() for reply in turn.replies]
    return f"the agent said {', then '.join(texts)}" if texts else "the agent said nothing"


def _whole_text(reply: Reply) -> str:
    return "\n".join([reply.text, *(option.label for option in reply.menu)]) if reply.menu else reply.text


def _in_reply(pattern: str, reply: Reply) -> bool:
    if reply.menu and any(is_found(pattern, part) for part in (reply.text, *(option.label for option in reply.menu))):
        return True
    return is_found(pattern, _whole_text(reply))


def _in_json(pattern: str, text: str) -> bool:
    """Search a JSON reply with its escapes decoded. As written, the word after a line break begins with an `n`."""
    if not text.startswith("{") or "\\" not in text:
        return False
    return is_found(pattern, _ESCAPE.sub(lambda escape: loads(f'"{escape[0]}"'), text))


class Replies(Count, Check):
    """That many messages went to the contact. A menu is one."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("Give `min`, `max` or both")
        if self.min == 0 and self.max is None:
            raise ValueError("Any number of replies is at least 0, so it can never fail. Give `max` too")
        return self

    def grade(self, turn: Turn) -> Iterator[Finding]:
        count, least = len(turn.replies), self.min or 0
        counted = f"{there_were(count)}: " if count else ""
        yield (
            how_many(least, self.max, "reply", "replies"),
            None if self.allows(count, least) else counted + _describe_replies(turn),
        )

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


class ReplyMatch(ListCheck[Pattern]):
    """Each pattern is found in some reply."""

    def grade(self, turn: Turn) -> Iterator[Finding]:
        for pattern in self.root:
            held = any(_in_reply(pattern, reply) for reply in turn.replies)
            yield f"a reply matching /{pattern}/", None if held else _describe_replies(turn)

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self.with_entries(rewrite_strings(self.root, rewrite, place, "pattern"))

    def named_tools(self) -> Iterable[NamedTool]:
        return ()

    def evidence_needed(self) -> Iterable[Need]:
        return ()

    def warnings(self) -> Iterable[Problem]:
        return javascript_literals(self.root)


class ReplyNotMatch(ListCheck[Pattern]):
    """No pattern is found in any reply."""

    def grade(self, turn: Turn) -> Iterator[Finding]:
        for pattern in self.root:
            broken = any(_in_reply(pattern, reply) or _in_json(pattern, reply.text) for reply in turn.replies)
            yield f"no reply matching /{pattern}/", _describe_replies(turn) if broken else None

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self.with_entries(rewrite_strings(self.root, rewrite, place, "pattern"))

    def named_tools(self) -> Iterable[NamedTool]:
        return ()

    def evidence_needed(self) -> Iterable[Need]:
        return (_EVERY_REPLY,) if self.root else ()

    def configuration_errors(self) -> Iterable[Problem]:
        return javascript_literals(self.root)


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
