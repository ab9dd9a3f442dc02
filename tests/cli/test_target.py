"""`greenroom test --target` and `greenroom revision`."""

import json
import signal
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.client import eventually
from tests.support.judges import literal_judge

TARGET = ("test", "--target", "bot:reply")
BOT = """
import os, time
from pathlib import Path
from greenroom.adapter import agent_app, tool
print("importing")

@tool
def refund(order):
    raise SystemError("the body ran")

@tool(retrieval=True)
def search(): ...

def reply(messages):
    os.write(1, b"thinking\\n")
    {}
    return "Hello"

app = agent_app(reply, revision="deployed", token="theirs")
"""
WAIT = "Path('../asked').write_text(str(os.getpid()))\n    while not Path('../go').exists(): time.sleep(0.02)"


def git(folder, *arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def suite(expect=None, **test):
    return {"tests": [{"name": "t", "turns": [{"user": "Hi", "expect": expect or {"reply_match": ["Hello"]}}], **test}]}


def judged(model):
    return suite({"judge": ["Says Hello"]}) | {"judge_model": model}


@pytest.fixture
def project(greenroom):
    greenroom.write(BOT.format("pass"), "bot.py")
    greenroom.write(suite())
    git(greenroom.folder, "init")
    git(greenroom.folder, "add", ".")
    git(greenroom.folder, "commit", "-m", "First")
    return greenroom


def listening(pid):
    own = {str(each.readlink()) for each in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [row.split() for row in Path("/proc/net/tcp").read_text().splitlines()]
    [(host, port)] = [row[1].split(":") for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]
    return host, port


def alive(pid):
    return Path(f"/proc/{pid}").exists()


async def asked(project):
    mark = project.folder.parent / "asked"

    async def pid():
        return mark.exists() and mark.read_text()

    return int(await eventually(pid, 60))


@pytest.mark.parametrize("target", ["bot:reply", "bot:app"])
async def test_a_pass_names_the_commit_and_opens_no_gate(project, target):
    project.write("an earlier report", "r.xml")
    done = await project("test", "--target", target, "--json", "--junit", "r.xml")
    result = json.loads(done.out)
    assert result["run"]["status"] == "passed"
    assert result["run"]["counts_for_gate"] is False
    assert result["target"] == {
        "name": target,
        "revision": git(project.folder, "rev-parse", "HEAD"),
        "opens_gate": False,
    }
    assert all(said in done.err for said in ("importing", "thinking", "neither opens nor shuts", "not sealed"))
    assert (await project("revision", "--without", "r.xml")).out.strip() == result["target"]["revision"]
    remote = {"test_url": "https://agent.example.com/v1", "revision": result["target"]["revision"]}
    project.write(suite() | {"remote": remote})
    assert "Gate: shut" in (await project("validate")).out


async def test_a_failure_shows_the_reported_calls(project):
    project.write(BOT.format("refund('A1'); search()"), "bot.py")
    mocks = [{"tool": "refund", "output": "done"}, {"tool": "search", "output": ["No refunds"]}]
    project.write(suite({"tools_forbidden": ["refund"]}, mocks=mocks))
    shown = (await project(*TARGET, code=1)).out
    assert 'refund {"order":"A1"} (reported, mocked)' in shown
    assert "passage | No refunds" in shown
    assert "not sealed" in shown


async def test_the_revision_follows_content(greenroom):
    async def revision():
        return (await greenroom("revision")).out.strip()

    assert "git init" in (await greenroom("revision", code=2)).err
    git(greenroom.folder, "init")
    greenroom.write("*.log", ".gitignore")
    greenroom.write("one", "é b.py")
    assert (await revision()).startswith("uncommitted+")
    git(greenroom.folder, "add", ".")
    git(greenroom.folder, "commit", "-m", "First")
    greenroom.write("ignored", "a.log")
    assert await revision() == git(greenroom.folder, "rev-parse", "HEAD")
    seen = [await revision()]
    for text, name in (("two", "é b.py"), ("six", "é b.py"), ("one", "new.py"), ("two", "new.py")):
        greenroom.write(text, name)
        seen.append(await revision())
    assert len(set(seen)) == 5
    git(greenroom.folder, "add", ".")
    assert await revision() == seen[-1]


@pytest.mark.parametrize(
    ("target", "told"),
    [
        ("bot.py", "module:function"),
        ("nobody:reply", "no module `nobody`"),
        ("bot:replay", "`reply`"),
        ("bot:time", "of type module"),
        ("bot:time.time", "one argument"),
        ("broken:reply", "ZeroDivisionError"),
        ("json:dumps", "would not cover it"),
    ],
)
async def test_a_bad_target_is_bad_input(project, target, told):
    project.write("1 / 0", "broken.py")
    assert told in (await project("test", "--target", target, code=2)).err


async def test_another_server_is_refused(project, provider):
    done = await project(*TARGET, code=2, GREENROOM_URL=provider.model()["base_url"], GREENROOM_API_KEY="k")
    assert "loopback" in done.err
    assert "importing" not in done.err


async def test_only_the_stack_can_drive_the_agent_and_an_undone_edit_gives_no_pass(project, company):
    project.write(BOT.format(WAIT), "bot.py")
    process = await project.start(*TARGET, "--junit", "r.xml")
    pid = await asked(project)
    host, port = listening(pid)
    assert host == "0100007F"
    async with httpx.AsyncClient(trust_env=False) as other:
        assert (await other.post(f"http://127.0.0.1:{int(port, 16)}/", json={"messages": []})).status_code == 401
    project.write("", "bot.py")
    project.write(BOT.format(WAIT), "bot.py")
    (project.folder.parent / "go").touch()
    done = await project.finish(process)
    assert (done.code, done.out, (project.folder / "r.xml").read_text()) == (3, "", "")
    assert "changed during the run: bot.py" in done.err
    [agent] = await company.items("/v1/agents")
    assert [run["status"] for run in await company.items(f"/v1/agents/{agent['name']}/runs")] == ["could_not_run"]


async def test_a_judges_key_goes_where_the_environment_says_and_replaces_nothing(project, provider):
    provider.answers = [literal_judge]
    model = provider.model() | {"name": "openai/judge"}
    for credential in ("JUDGE", "OPENAI_API_KEY"):
        project.write(judged(model | {"credential": credential}))
        await project(*TARGET, code=2, OPENAI_API_KEY="sk-usual")
    assert json.loads((await project("secrets", "list", "--json")).out) == []
    project.write(judged(model | {"credential": "JUDGE"}))
    first = await project(*TARGET, OPENAI_API_KEY="sk-first", OPENAI_BASE_URL=model["base_url"])
    second = await project(*TARGET, JUDGE="sk-second")
    assert "The stored secret JUDGE is used" in second.err
    assert "sk-" not in first.out + first.err + second.out + second.err
    assert [each.headers["authorization"] for each in provider.received] == ["Bearer sk-first"] * 2


@pytest.mark.parametrize("interrupted", [False, True])
async def test_a_throwaway_stack_leaves_nothing(project, tmp_path, interrupted):
    project.write(BOT.format(WAIT), "bot.py")
    (scratch := tmp_path / "scratch").mkdir()
    process = await project.start(*TARGET, TMPDIR=str(scratch), XDG_DATA_HOME=str(tmp_path / "none"))
    agent = await asked(project)
    [stack] = [json.loads(file.read_text()) for file in scratch.glob("*/data/dev.json")]
    if interrupted:
        process.send_signal(signal.SIGINT)
    else:
        (tmp_path / "go").touch()
    done = await project.finish(process)
    assert done.code == (130 if interrupted else 0), done
    pids = [agent, *stack["pids"].pop("workers"), *stack["pids"].values()]
    assert list(filter(alive, pids)) == []
    assert list(scratch.iterdir()) == []
    assert not (tmp_path / "none").exists()
