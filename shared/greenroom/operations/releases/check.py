"""`check` tests the document that a pipeline posts, publishes it if asked to, and says whether it passed."""

import hashlib
from dataclasses import dataclass, field
from time import monotonic

from greenroom.core.errors import BadInput, Conflict, Fault
from greenroom.core.jsons import dumps
from greenroom.core.parsing import Parsed
from greenroom.operations.agents.agents import find_agent, lock_or_create
from greenroom.operations.agents.content import Content, find_errors, posted_content, refuse_config_errors
from greenroom.operations.agents.drafts import make_draft
from greenroom.operations.agents.gate import against_live_for, evaluate_gate, find_histories
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.events import DELIVERY_QUEUED
from greenroom.operations.base.logs import log_run_queued
from greenroom.operations.releases.check_answer import CheckAnswer
from greenroom.operations.releases.earlier_trials import wait_for_earlier_trials
from greenroom.operations.releases.new_agents import find_new_agent, refuse_mistyped_name
from greenroom.operations.releases.releases import changes_since, find_release, release_content
from greenroom.operations.results.datasets import dataset_results
from greenroom.operations.results.run_content import find_warnings
from greenroom.operations.results.run_results import present_run, wait_for_run
from greenroom.operations.results.test_results import results_of_tests
from greenroom.operations.rollouts.changes import rollout_of
from greenroom.operations.rollouts.descriptions import describe_latest
from greenroom.operations.rollouts.found_worse import refuse_if_found_worse
from greenroom.operations.runs.planning import RunRequest
from greenroom.operations.runs.runs import add_live_comparison, enqueue, prepare_run
from greenroom.store.agents import agents
from greenroom.store.agents.agents import StoredAgent
from greenroom.store.base.database import Sql
from greenroom.store.releases import releases
from greenroom.store.releases.releases import Release
from greenroom.store.runs import overlaps, runs
from greenroom.store.runs.runs import CheckMark, StoredRun
from greenroom.store.runs.trials import trials_of_unpassed_tests

MOST_FAILURES_SHOWN = 200


@dataclass(frozen=True, slots=True)
class CheckOptions:
    wait: float = 50
    publish: bool = False
    overwrite: bool = False
    new_agent: bool = False
    fail_fast: bool = False
    idempotency_key: str | None = None
    stop_early: bool = False
    reuse: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    only: list[str] | None = None
    repeat: int | None = None
    rollout: float | None = None
    """The percent of contacts to whom `publish` gives the release, if not to all."""


async def _refuse_to_overwrite(sql: Sql, agent: StoredAgent, content: Content) -> None:
    def refuse(code: str, why: str) -> Conflict:
        return Conflict(code, f"{why} Nothing was published. Add `overwrite=true` to publish all the same.")

    has_own_draft = agent.draft and agent.draft_hash != content.content_hash
    if has_own_draft and not await releases.latest_release_of(sql, agent.id, agent.draft):
        raise refuse("draft_unreleased", "The draft has changes that were never released, and they would be replaced.")
    if agent.live_hash == content.content_hash:
        return
    earlier = await releases.latest_release_of(
        sql, agent.id, await agents.find_snapshot(sql, agent.id, content.content_hash)
    )
    if earlier and earlier.release.rolled_back_at:
        raise refuse("rolled_back", f"This content is release {earlier.release.number}, which was rolled back.")


def _refuse_if_superseded(agent: StoredAgent, content: Content, run: StoredRun) -> None:
    latest = agent.rollout.content_hash if agent.rollout else agent.live_hash
    if agent.published_check > run.id and latest != content.content_hash:
        detail = "This check passed, but one that arrived after it has already published. Nothing was published."
        raise Conflict("superseded", f"{detail} To publish this content all the same, send it as a new check.")


def _digest_of(content: Content, options: CheckOptions) -> str:
    """Return the text by which a check that is sent again finds its run."""
    digest = f"{content.content_hash} {options.publish:d}{options.overwrite:d}{options.fail_fast:d}"
    digest += " stop_early" * options.stop_early + " reuse" * options.reuse
    if options.rollout:
        digest += f" rollout={options.rollout}"
    # With other labels it is another pipeline's check, whose report must not name this one's commit.
    if options.labels:
        digest += f" {hashlib.sha256(dumps(sorted(options.labels.items()))).hexdigest()}"
    if options.only or options.repeat:
        digest += f" {hashlib.sha256(dumps([options.only, options.repeat])).hexdigest()}"
    return digest


def _asks_to_publish(digest: str | None) -> bool:
    return digest is not None and digest.partition(" ")[2].startswith("1")


async def _would_overtake(sql: Sql, run: StoredRun) -> bool:
    """Return whether a new run for this check would take its place after a later check that also publishes."""
    if not _asks_to_publish(run.check_digest):
        return False
    return any(_asks_to_publish(each.digest) for each in await overlaps.list_later_checks(sql, run.agent, run.id))


def _is_outdated(run: StoredRun, agent: StoredAgent, content: Content) -> bool:
    """Return whether the run was not compared with the release that is live now, and so cannot open the gate."""
    compared = run.regression and run.regression.release_id
    return run.counts_for_gate and against_live_for(agent, content) is not None and compared != agent.live_release_id


async def _lacks_extra_repeats(sql: Sql, run: StoredRun, content: Content) -> bool:
    """Return whether the run must be played again at a raised count, because an earlier run has since failed a test.

    Only the latest check of an agent is played again, so that many checks at once do not each get another try.
    """
    histories = (await find_histories(sql, run.agent, content)).values()
    if not 0 < max((each.last_failed_order for each in histories), default=0) < run.id:
        return False
    later = await overlaps.list_later_checks(sql, run.agent, run.id)
    return all(each.agent_digest != run.agent_digest for each in later)


async def _must_play_again(sql: Sql, run: StoredRun, agent: StoredAgent, content: Content) -> bool:
    """Return whether the run passed, but what happened while it played keeps it from opening the gate."""
    if run.status != "passed" or run.delivered_at or not run.counts_for_gate:
        return False
    falls_short = _is_outdated(run, agent, content) or await _lacks_extra_repeats(sql, run, content)
    return falls_short and not await _would_overtake(sql, run)


async def _join_or_start(caller: Caller, name: str, content: Content, options: CheckOptions) -> str:
    found = await agents.find_agent(caller.services.db, caller.company, name)
    request = RunRequest(
        fail_fast=options.fail_fast,
        stop_early=options.stop_early,
        reuse=options.reuse,
        labels=options.labels,
        only=options.only,
        repeat=options.repeat,
    )
    ready = await prepare_run(caller, found, content, request)
    if not content.suite.verdict_count:
        message = "The document has only `report_only` datasets, so a check of it could prove nothing."
        raise BadInput("no_tests_selected", [Fault("/datasets", message)])
    if options.publish and not ready.counts_for_gate:
        message = "Publishing takes every test, with all its repeats. Leave out `publish`, or `only` and `repeat`."
        raise BadInput("invalid_request", [Fault("/publish", message)])
    ready = await add_live_comparison(caller, found, ready)
    digest = _digest_of(content, options)
    mark = CheckMark(digest, options.idempotency_key and f"{caller.key_id} {options.idempotency_key}")
    async with caller.services.transaction() as sql:
        agent = await lock_or_create(caller, sql, name)
        run = await runs.check_to_rejoin(sql, agent.id, mark)
        if run and run.check_digest == digest and await _must_play_again(sql, run, agent, content):
            await runs.mark_delivered(sql, run.id)
        elif run and (mark.key or not _is_outdated(run, agent, content) or await _would_overtake(sql, run)):
            if run.check_digest != digest:
                message = "This `Idempotency-Key` was used for another document, or other options."
                raise BadInput("idempotency_key_reused", [Fault("", message)])
            return run.public_id
        if options.publish:
            await refuse_if_found_worse(caller, sql, agent, content)
        if options.publish and not options.overwrite:
            await _refuse_to_overwrite(sql, agent, content)
        run_id = await enqueue(caller, sql, agent, ready, mark)
    caller.services.signals.wake_workers()
    log_run_queued(run_id)
    return run_id


async def _publish(
    caller: Caller, sql: Sql, agent: StoredAgent, content: Content, run: StoredRun, options: CheckOptions
) -> Release:
    await caller.require_working_key(sql)
    if not options.overwrite:
        await _refuse_to_overwrite(sql, agent, content)
    await make_draft(caller, sql, agent, run.snapshot, content.content_hash)
    await agents.set_published_check(sql, agent.id, run.id)
    return (await release_content(caller, sql, agent, content, percent=options.rollout)).release


async def _require_still_live(sql: Sql, agent: StoredAgent, content: Content, options: CheckOptions) -> Release:
    """Return its release to a check that was sent again. Publishing again could undo a later release."""
    if options.rollout and (running := rollout_of(agent, content.content_hash)):
        return (await find_release(sql, agent, str(running.release_number))).release
    if agent.live_hash != content.content_hash:
        detail = "This check was already answered, and its content is not live now. Nothing was published."
        raise Conflict("already_answered", f"{detail} Send it as a new check, with a new `Idempotency-Key` or none.")
    return (await find_release(sql, agent, "live")).release


async def _answer(
    caller: Caller, name: str, content: Content, run: StoredRun, options: CheckOptions
) -> CheckAnswer | None:
    """Answer with the finished run, and publish if asked to. Return None if the check must be played again."""
    publishing = options.publish and run.status == "passed"
    if publishing:
        # A secret may have been revoked while the run played.
        refuse_config_errors(await find_errors(caller, content.agent))
    async with caller.services.transaction() as sql:
        agent = await find_agent(caller, sql, name, lock=publishing)
        if await _must_play_again(sql, run, agent, content):
            return None
        is_first_answer = await runs.mark_delivered(sql, run.id)
        if publishing and is_first_answer:
            _refuse_if_superseded(agent, content, run)
        gate, _, _ = await evaluate_gate(sql, agent, content)
        changes = await changes_since(sql, agent.live, content)
        release = None
        if publishing and gate.open and is_first_answer:
            release = await _publish(caller, sql, agent, content, run, options)
        elif publishing and gate.open:
            release = await _require_still_live(sql, agent, content, options)
        rollout = await describe_latest(sql, agent.id) if release and not release.live else None
    if release:
        caller.services.signals.announce(DELIVERY_QUEUED)
    db = caller.services.db
    datasets = await dataset_results(db, run)
    failing = [position for position, each in datasets if each.status != "passed" and not each.report_only]
    troubled = (
        [] if run.status == "passed" else await trials_of_unpassed_tests(db, run.id, MOST_FAILURES_SHOWN, failing)
    )
    failures = [result for _, result in await results_of_tests(db, run, troubled)]
    passed = run.status == "passed" and run.counts_for_gate and gate.open
    return CheckAnswer(
        passed=passed,
        run=present_run(run, public_url=caller.services.settings.public_url),
        gate=gate,
        failures=failures,
        tests_dropped=changes.dropped,
        tests_changed=changes.changed,
        release=release,
        rollout=rollout,
        new_agent=await find_new_agent(caller, agent, run),
        datasets=[each for _, each in datasets],
        warnings=await find_warnings(caller, run.public_id, content),
    )


@needs("runs:write")
async def check(caller: Caller, name: str, document: Parsed, options: CheckOptions) -> CheckAnswer | None:
    """Run the document's tests. Return None if `wait` ends before the run does; the same call then rejoins it.

    The API cancels this when its client disconnects, so that a pipeline that gave up publishes nothing.
    """
    if options.publish:
        caller.require("automation:admin")
        caller.require("data:write")
    db = caller.services.db
    agent = await agents.find_agent(db, caller.company, name)
    if options.publish and not options.new_agent:
        await refuse_mistyped_name(caller, name, agent)
    content = await posted_content(caller, agent, document)
    wait = options.wait
    while True:
        run_id = await _join_or_start(caller, name, content, options)
        # The warnings are worked out while the run plays, so that the answer finds them in the cache.
        await find_warnings(caller, run_id, content)
        deadline = monotonic() + wait
        run = await wait_for_run(caller, run_id, wait)
        if run.finished_at is None:
            return None
        if (
            run.status == "passed"
            and run.counts_for_gate
            and not await wait_for_earlier_trials(caller, run, content, deadline)
        ):
            return None
        try:
            if answer := await _answer(caller, name, content, run, options):
                return answer
        except (Conflict, BadInput):
            await runs.mark_delivered(db, run.id)
            raise
        wait = max(deadline - monotonic(), 0)
