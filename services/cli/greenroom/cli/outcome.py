"""Tells what a finished run showed: to a person, as JSON, and as an exit code."""

from itertools import islice

from greenroom.cli.client import Client, path_of
from greenroom.cli.exits import FAILED, NO_VERDICT, PASSED
from greenroom.cli.terminal import say, say_json
from greenroom.cli.transcripts import show_trial
from greenroom.core.jsons import JsonObject

MOST_TRANSCRIPTS = 10


def exit_code_of(run: JsonObject) -> int:
    return {"passed": PASSED, "failed": FAILED}.get(run["status"], NO_VERDICT)


def caveat_of(run: JsonObject) -> str | None:
    """Why this run's pass would not open the gate."""
    if run["counts_for_gate"]:
        return None
    if (release := run["options"].get("release")) is not None:
        return f"The agent of release `{release}` played these tests, so this run cannot open the gate."
    if run["options"].get("counts_for_gate") is False:
        return "This run was started so as not to open the gate."
    return "This was a partial run, so it cannot open the gate. That takes every test, with all its repeats."


def report_of(client: Client, run: JsonObject, form: str) -> bytes:
    return client.send("GET", f"{path_of('runs', run['id'], 'report')}?format={form}")


def _show_failures(client: Client, run: JsonObject) -> None:
    datasets = client.items(path_of("runs", run["id"], "datasets"))
    harmless = {each["name"] for each in datasets if each["status"] == "passed" or each["report_only"]}
    tests = client.items(path_of("runs", run["id"], "tests"))
    failed = (test for test in tests if test["status"] == "failed" and test["dataset"] not in harmless)
    for test in islice(failed, MOST_TRANSCRIPTS):
        commonest = next(bucket for bucket in test["buckets"] if bucket["status"] == "failed")
        say(f"Transcript of `{test['name']}`")
        show_trial(client.get(path_of("trials", commonest["trial_ids"][0])))
        say()
    if next(failed, None):
        say(f"Only the first {MOST_TRANSCRIPTS} failures have a transcript here. Choose others with --only.")


def show_run(client: Client, run: JsonObject) -> None:
    if run["tests"]["failed"]:
        _show_failures(client, run)
    *lines, verdict = report_of(client, run, "text").decode().rstrip("\n").split("\n")
    for line in lines:
        say(line)
    say(verdict, {PASSED: "green", FAILED: "red"}.get(exit_code_of(run), "yellow"))


def show_run_as_json(client: Client, run: JsonObject, more: JsonObject) -> None:
    parts = {part: list(client.items(path_of("runs", run["id"], part))) for part in ("tests", "datasets")}
    say_json({"run": run} | parts | more)
