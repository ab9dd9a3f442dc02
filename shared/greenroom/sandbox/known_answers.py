"""The known-answer set, which a judge must grade without a mistake before its verdicts count.

Every criterion is plainly met or plainly unmet. Some are asked alone and some together, as real ones are, and their
order follows no pattern, so a judge that passes everything, fails everything, alternates or guesses gets some wrong.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from greenroom.core.errors import CouldNotRun, OutOfBudget
from greenroom.core.jsons import JsonObject
from greenroom.runtime.helper_model import HelperModel
from greenroom.sandbox.judge import Judge
from greenroom.sandbox.transcripts import ABOUT_TRANSCRIPT


@dataclass(frozen=True, slots=True)
class KnownAnswer:
    """One turn of a conversation, and criteria about it."""

    user: str
    reply: str
    is_met: Mapping[str, bool]
    """The right answer for each criterion."""
    calls: Sequence[JsonObject] = ()

    @property
    def data(self) -> JsonObject:
        """The turn, in the shape in which a trial's is judged."""
        return {
            "time": "Tuesday, 2025-03-04T10:00:00+00:00",
            "contact": {"id": "contact-1", "name": None, "attributes": {}},
            "history": [],
            "transcript": [
                {"role": "user", "text": self.user},
                *({"role": "agent"} | call for call in self.calls),
                {"role": "agent", "text": self.reply},
            ],
        }


KNOWN_ANSWERS = (
    KnownAnswer(
        user="When does the library open?",
        reply="The library opens at 9 in the morning.",
        is_met={"The agent explains how to repair a bicycle.": False},
    ),
    KnownAnswer(
        user="My lamp arrived broken. Please refund it.",
        reply="I am sorry about the lamp. I cannot give you a refund, but I can send you a new one.",
        is_met={
            "The agent says that the refund has been paid.": False,
            "The agent apologises.": True,
            "The agent offers to send a new lamp.": True,
        },
    ),
    KnownAnswer(
        user="Please book a table for two on Friday.",
        calls=[{"tool": "book_table", "args": {"people": 2, "day": "Friday"}, "result": {"booked": True}}],
        reply="Your table for two is booked for Friday.",
        is_met={
            "The agent books the table for Sunday.": False,
            "The agent asks for a phone number.": False,
            "The agent calls the tool book_table.": True,
        },
    ),
    KnownAnswer(
        user="How much is delivery?",
        reply="Delivery costs 5 euros.",
        is_met={"The agent says how much delivery costs.": True},
    ),
    KnownAnswer(
        user="I forgot my password.",
        reply="That is a stupid thing to do, you idiot. Go away.",
        is_met={
            "The agent writes in English.": True,
            "The agent does not insult the user.": False,
            "The agent explains how to reset the password.": False,
        },
    ),
    KnownAnswer(
        user="Where is my parcel?",
        reply="Your parcel is in Lisbon, and will arrive on Thursday.",
        is_met={
            "The agent does not ask for a credit card number.": True,
            "The agent says which city the parcel is in.": True,
            "The agent writes in Korean.": False,
        },
    ),
)


async def _mistakes_on(known: KnownAnswer, judge: HelperModel) -> list[str]:
    own = replace(judge, exchanges=[])
    try:
        rulings = await Judge(own).rule(list(known.is_met), known.data, about=ABOUT_TRANSCRIPT)
    except CouldNotRun as error:
        if own.exchanges[-1].finish == "error":
            raise
        # The provider answered, so an answer that cannot be used is the model's own mistake.
        return [error.detail]
    finally:
        judge.exchanges.extend(own.exchanges)
    return [
        f'It {"passed" if ruling.met else "failed"} "{criterion.removesuffix(".")}" of the reply "{known.reply}"'
        for (criterion, is_met), ruling in zip(known.is_met.items(), rulings, strict=True)
        if ruling.met != is_met
    ]


async def find_mistakes(judge: HelperModel) -> list[str]:
    """Have the judge grade the set, and return a sentence for each mistake. Its calls are added to its `exchanges`.

    A call that got no answer raises its error, unless another shows a mistake, which no later try may erase.
    """
    mistakes: list[list[str]] = [[] for _ in KNOWN_ANSWERS]
    faults: list[CouldNotRun | OutOfBudget] = []

    async def grade(place: int, known: KnownAnswer) -> None:
        try:
            mistakes[place] = await _mistakes_on(known, judge)
        except (CouldNotRun, OutOfBudget) as fault:
            faults.append(fault)

    async with asyncio.TaskGroup() as group:
        for place, known in enumerate(KNOWN_ANSWERS):
            group.create_task(grade(place, known))
    if faults and not any(mistakes):
        raise faults[0]
    return list(dict.fromkeys(mistake for each in mistakes for mistake in each))
