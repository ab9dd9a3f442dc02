"""Tracks what each payer has spent, reserved and been allowed in this process, and keeps that in step with Postgres."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import structlog

from greenroom.core.errors import CouldNotRun, OutOfBudget
from greenroom.core.usage import Usage
from greenroom.live.allowances import MONITORS_STOPPED, Allowance, allot, budget_for_monitors, why_spent
from greenroom.live.estimates import Estimator
from greenroom.store.base.database import UNREACHABLE, new_id, transaction
from greenroom.store.base.signals import Signals, wait_for_event
from greenroom.store.companies import budgets
from greenroom.store.companies.budgets import Amount, Budget, Payer, Spent

if TYPE_CHECKING:
    from greenroom.store.base.database import Pool

POLL_SECONDS = 1.0
WAITING_POLL_SECONDS = 0.1
_NOTHING = Amount()
_log = structlog.get_logger()


def budget_changed(company: int) -> str:
    return f"budget {company}"


class Account:
    """One payer's spending. While it has calls, one task writes the spending and renews the allowance.

    The calls themselves make no query.
    """

    def __init__(self, accounts: "Accounts", payer: Payer) -> None:
        self._accounts = accounts
        self.payer = payer
        self.estimators: dict[str, Estimator] = {}
        self.budget = Budget()
        self.is_limited = False
        self._holder = new_id("holder")
        self._allowance = Allowance(Amount())
        self._good_until = 0.0
        self._is_stale = False
        self._unwritten = Spent()
        self._writing = Spent()
        self._calls: dict[object, Amount] = {}
        self._reserved = Amount()
        self._typical = Amount()
        self._waiting: dict[object, tuple[Estimator, int, asyncio.Future[None]]] = {}
        self._flushes: list[asyncio.Future[None]] = []
        self._wake: asyncio.Event | None = None
        self._is_syncing = False

    def found_budget(self) -> None:
        """Note that the company has a budget. The next call waits until it has been read again."""
        self.is_limited = self._is_stale = True
        self._good_until = 0.0

    def begin(self, call: object) -> None:
        """Register a call that no budget limits."""
        self._calls[call] = _NOTHING
        self._start_syncing()

    async def reserve(self, call: object, estimator: Estimator, input_tokens: int) -> None:
        """Wait until the call's estimate is reserved. Raise OutOfBudget only once a limit has really been spent."""
        admitted = asyncio.get_running_loop().create_future()
        self._waiting[call] = (estimator, input_tokens, admitted)
        self._admit()
        self._start_syncing(now=len(self._waiting) == 1)
        await admitted

    def spend(self, usage: Usage) -> None:
        self._unwritten += Spent.of(usage)

    def end(self, call: object) -> None:
        """Release what the call reserved. Call it after every `begin` and `reserve`, however the call ended."""
        self._waiting.pop(call, None)
        if (reserved := self._calls.pop(call, _NOTHING)).tokens:
            self._reserved += Amount(-reserved.tokens, -reserved.cost)
            if not self._reserved.tokens:
                self._reserved = Amount()
            self._admit()
            self._start_syncing(now=bool(self._waiting) or not self._allowance.has_block)

    async def flush(self) -> None:
        """Write what has been spent. If Postgres is unreachable, it is kept for the next try."""
        if self._unwritten.tokens or self._writing.tokens:
            self._flushes.append(done := asyncio.get_running_loop().create_future())
            self._start_syncing(now=True)
            await done

    def _admit(self) -> None:
        while self._waiting and (not self.is_limited or monotonic() < self._good_until):
            call, (estimator, input_tokens, admitted) = next(iter(self._waiting.items()))
            if not admitted.done():
                estimate = estimator.estimate(input_tokens) if self.is_limited else Amount()
                reserved = self._reserved + estimate
                if self.is_limited:
                    allowance = self._allowance
                    if not (
                        allowance.new_calls and allowance.amount.covers(reserved + self._unwritten + self._writing)
                    ):
                        return
                    self._allowance = replace(allowance, new_calls=allowance.new_calls - 1)
                self._calls[call] = self._typical = estimate
                self._reserved = reserved
                admitted.set_result(None)
            del self._waiting[call]

    def _refuse(self, error: type[Exception], *args: str) -> None:
        for _, _, admitted in self._waiting.values():
            if not admitted.done():
                admitted.set_exception(error(*args))
        self._waiting.clear()

    def _start_syncing(self, *, now: bool = False) -> None:
        if not self._is_syncing:
            self._is_syncing = True
            self._accounts.start_task(self._sync_while_active())
        elif now and self._wake:
            self._wake.set()

    async def _sync_while_active(self) -> None:
        with self._accounts.signals.listening(budget_changed(self.payer.company)) as self._wake:
            if self._waiting or self._flushes:
                self._wake.set()
            while self._calls or self._waiting or self._flushes or self._unwritten.tokens or self._holds_any:
                seconds = WAITING_POLL_SECONDS if self._waiting else POLL_SECONDS
                await wait_for_event(self._wake, min(seconds, self._accounts.lease_seconds / 4))
                await self._sync_once()
        self._is_syncing, self._wake = False, None

    @property
    def _holds_any(self) -> bool:
        return self._allowance.amount.tokens > 0

    async def _sync_once(self) -> None:
        flushes, self._flushes = self._flushes, []
        self._writing, self._unwritten, self._is_stale = self._unwritten, Spent(), False
        try:
            if self.is_limited:
                await self._renew()
            elif await budgets.record(self._accounts.db, self.payer, self._writing):
                self.found_budget()
        except Exception as error:
            if not isinstance(error, UNREACHABLE):
                _log.exception("spending could not be written", company=self.payer.company)
            self._unwritten += self._writing
            if self.payer.run is None:
                self._refuse(CouldNotRun, "platform", "The budget could not be read. Try again.")
        self._writing = Spent()
        self._admit()
        if self._is_stale:
            self._good_until = 0.0
        for done in flushes:
            if not done.done():
                done.set_result(None)

    async def _renew(self) -> None:
        accounts, payer, began = self._accounts, self.payer, monotonic()
        in_run = payer.run is not None
        # No call starts on the old allowance while the new one is worked out.
        self._good_until = 0.0
        async with transaction(accounts.db) as sql:
            budget = await budgets.budget_of(sql, payer.company, lock=True)
            if payer.for_monitors:
                budget = budget_for_monitors(budget)
            await budgets.record(sql, payer, self._writing)
            budget_use = await budgets.read_budget_use(sql, payer, self._holder)
            reason = why_spent(budget, budget_use, in_run=in_run)
            allowance = Allowance(self._reserved + self._unwritten, new_calls=0)
            if budget == Budget():
                allowance = Allowance(Amount())
            elif not reason:
                waiting = (estimator.estimate(tokens) for estimator, tokens, _ in self._waiting.values())
                allowance = allot(budget, budget_use, allowance.amount, waiting, self._typical, in_run=in_run)
            seconds = accounts.lease_seconds if allowance.amount.tokens else 0
            if self._waiting and self.is_limited and not (in_run or payer.for_monitors or reason or seconds):
                # A person is waiting. This empty allowance keeps runs from taking the room that comes free.
                seconds = POLL_SECONDS
            await budgets.hold(sql, payer, self._holder, allowance.amount, seconds)
        self.budget, self._allowance, self._typical = budget, allowance, Amount()
        # A budget that was found meanwhile may be newer than what was read here.
        self.is_limited = budget != Budget() or self._is_stale
        self._good_until = began + accounts.lease_seconds
        if reason:
            self._refuse(OutOfBudget, MONITORS_STOPPED if payer.for_monitors else reason)


class Accounts:
    def __init__(self, db: "Pool", signals: Signals, lease_seconds: float) -> None:
        self.db = db
        self.signals = signals
        self.lease_seconds = lease_seconds
        self._accounts: WeakValueDictionary[Payer | int, Account] = WeakValueDictionary()
        self._tasks: set[asyncio.Task[None]] = set()

    def of(self, payer: Payer) -> Account:
        key = payer.run or payer
        if (account := self._accounts.get(key)) is None:
            account = self._accounts[key] = Account(self, payer)
        return account

    async def flush_run(self, run: int) -> None:
        if account := self._accounts.get(run):
            await account.flush()

    def start_task(self, work: Coroutine[None, None, None]) -> None:
        # The task outlives the request or trial that started it, and must not log under that one's id.
        self._tasks.add(task := asyncio.create_task(work, context=Context()))
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await asyncio.gather(*(account.flush() for account in self._accounts.values()))
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


@asynccontextmanager
async def open_accounts(db: "Pool", signals: Signals, lease_seconds: float) -> AsyncIterator[Accounts]:
    accounts = Accounts(db, signals, lease_seconds)
    try:
        yield accounts
    finally:
        await accounts.close()
