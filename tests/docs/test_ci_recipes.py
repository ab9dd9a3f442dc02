"""The manual's CI recipes report a run and publish only a pass."""

import os
from xml.etree import ElementTree

from ruamel.yaml import YAML

from tests.support.curl import blocks, needs_curl, shell
from tests.support.echo import Echo, echo_test

pytestmark = needs_curl
GITHUB, GITLAB = (YAML(typ="safe").load(block) for block in blocks("yaml"))


async def exit_code(*arguments, **variables):
    process = await shell(*arguments, **variables)
    await process.communicate()
    return process.returncode


async def test_the_github_recipe_comments_its_report_and_publishes_only_a_pass_on_main(company, provider, tmp_path):
    echo, (_, check, comment) = Echo(provider), GITHUB["jobs"]["check"]["steps"]
    (tmp_path / "gh").write_text('#!/bin/sh\ncp "$5" commented\n')
    (tmp_path / "gh").chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": "summary", "PULL_REQUEST": "1"}
    for build, (test, publish, code, heading, releases) in enumerate(
        [
            ("a", "false", 0, "## Passed", 0),
            (echo_test("a", "b"), "true", 22, "## Failed", 0),
            ("a", "true", 0, "## Passed", 1),
        ]
    ):
        job = (company, tmp_path / str(build), echo.agent(test))
        assert await exit_code(check["run"], *job, PUBLISH=publish, **variables) == code
        assert await exit_code(comment["run"], *job, **variables) == 0
        assert (job[1] / "commented").read_text().startswith(heading)
        assert (job[1] / "summary").read_text().startswith(heading)
        assert len(await company.items("/v1/agents/support/releases")) == releases


async def test_the_gitlab_recipe_leaves_junit_and_publishes_only_a_pass_on_main(company, provider, tmp_path):
    echo, job = Echo(provider), GITLAB["agent"]
    for test, branch, code, failures, releases in [
        ("a", "topic", 0, "0", 0),
        (echo_test("a", "b"), "main", 22, "1", 0),
        ("a", "main", 0, "0", 1),
    ]:
        variables = {"CI_COMMIT_BRANCH": branch, "CI_DEFAULT_BRANCH": "main"}
        assert await exit_code("\n".join(job["script"]), company, tmp_path, echo.agent(test), **variables) == code
        assert ElementTree.parse(tmp_path / job["artifacts"]["reports"]["junit"]).getroot().get("failures") == failures
        assert len(await company.items("/v1/agents/support/releases")) == releases
