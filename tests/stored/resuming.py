"""Goes on with the two conversations that a stored database has open."""

from tests.stored.world import HUGE, ODD, sent_to


async def resume_conversations(company, outside, recorded):
    """Returns the messages that the model was last sent for each, which hold its whole history."""
    result = {"id": recorded["waiting_call"], "result": {"n": HUGE, "note": ODD}}
    sent = {}
    for contact, message in {"ana": {"text": "register again"}, "bo": {"tool_results": [result]}}.items():
        answer = await company.say(contact=contact, **message)
        assert [reply["text"][:4] for reply in answer["replies"]] == ["Done"], answer
        sent[contact] = sent_to(outside, "/chat/completions")[-1].body["messages"]
    return sent
