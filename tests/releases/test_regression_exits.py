"""A worse or inconclusive comparison has its own exit status."""

from tests.support.prompt_driven import PromptDrivenModel


async def test_worse_exits_1_and_inconclusive_3(greenroom, provider, company):
    sides = PromptDrivenModel(provider)
    await company.call("POST /v1/agents/support/check?publish=true", sides.agent("first"))
    greenroom.write(sides.agent("sloppy"))
    assert "WORSE THAN THE LIVE RELEASE" in (await greenroom("test", code=1)).out
    greenroom.write(sides.agent("second", gate={"against_live": {}}))
    assert "INCONCLUSIVE" in (await greenroom("test", code=3)).out
