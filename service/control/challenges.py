"""Keeps every strategy's challengers: they join, follow the market, retire, or are promoted."""

import asyncio
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import structlog

from tapewise.service.challenges.contest import Challenger
from tapewise.service.challenges.evidence import NEEDED
from tapewise.service.challenges.paper_copy import PaperCopy
from tapewise.service.config import MAX_CHALLENGERS, check_name
from tapewise.service.control.loaded import LoadedStrategy
from tapewise.service.control.managed import ManagedStrategy
from tapewise.service.control.roster import Roster
from tapewise.service.engine.bus import Batch
from tapewise.service.engine.engine import Engine
from tapewise.service.engine.makers import StrategyMaker
from tapewise.service.system.topics import Topic
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import Events
from tapewise.venue.formatting import amount

_ROWS_AT_ONCE = 4_096
_POLL_S = 0.05
_log = structlog.get_logger()


class Challenges:
    def __init__(self, engine: Engine, roster: Roster, max_lag_s: float) -> None:
        """A copy whose strategy takes longer than `max_lag_s` over one event has failed."""
        self.expired: Topic[str] = Topic()
        self._engine, self._roster, self._max_lag_s = engine, roster, max_lag_s
        self._copies: list[PaperCopy] = []
        self._latest: Events | None = None
        self._resumed_ns = 0
        self._configured: dict[str, str] = {}  # the digests of the config's challengers that have had a turn
        self._champions: dict[str, str] = {}  # whom each of those challenges, by the config
        engine.bus.dispatched.subscribe(self._follow)
        engine.bus.ticks.subscribe(self._on_tick)

    def __iter__(self) -> Iterator[tuple[ManagedStrategy, Challenger]]:
        return (
            (each, challenger) for each in self._roster for challenger in each.contest.challengers.values()
        )

    @property
    def copies(self) -> Sequence[PaperCopy]:
        return self._copies

    @property
    def is_due(self) -> bool:
        """Whether it should catch up before the next tick."""
        return any(copy.is_behind or copy.waiting_rows >= _ROWS_AT_ONCE for copy in self._copies)

    def named(self, name: str) -> tuple[ManagedStrategy, Challenger]:
        for managed, challenger in self:
            if challenger.name == name:
                return managed, challenger
        if any(each.name == name for each in self._roster):
            raise InputError(f"{name} is no challenger: it trades already")
        names = ", ".join(challenger.name for _, challenger in self)
        raise InputError(f"no challenger is called {name!r}" + (f": there are {names}" if names else ""))

    def catch_up(self) -> None:
        for copy in self._copies:
            copy.catch_up()
            if copy.host.lag_s > self._max_lag_s:
                copy.host.give_up(RunError(f"the strategy took over {self._max_lag_s:g} s for one event"))

    async def wait_for_all(self) -> None:
        """Until each is at the run's own event, or has failed."""
        self.catch_up()
        while behind := [copy for copy in self._copies if copy.is_behind]:
            await behind[0].host.catch_up(_POLL_S)
            await asyncio.sleep(0)
            self.catch_up()

    def add_configured(self, loaded: Sequence[LoadedStrategy]) -> None:
        """After any `restore`. One that was promoted or has retired comes again only if it has changed."""
        configured = [each for each in loaded if each.config.challenges]
        self._champions = {each.config.name: str(each.config.challenges) for each in configured}
        for each in (
            each for each in configured if self._configured.get(each.config.name) != each.maker.digest
        ):
            managed = next(own for own in self._roster if own.key == each.config.challenges)
            try:
                self.add(managed, each.config.name, each.maker)
            except InputError as error:
                if not self._engine.resumed_at_trade:
                    raise
                warnings.warn(f"{each.config.name} is left out: {error}", RuntimeWarning, stacklevel=2)
                continue
            self._configured[each.config.name] = each.maker.digest
        self._configured = {
            e.config.name: d for e in configured if (d := self._configured.get(e.config.name))
        }

    def check_room(self, managed: ManagedStrategy, name: str) -> None:
        check_name(name)
        rivals = [each for each in managed.contest.challengers.values() if not each.is_former_champion]
        taken = {each.name for each in self._roster} | {each.name for _, each in self if each not in rivals}
        if name in taken:
            raise InputError(f"the name {name} is taken: choose another")
        if sum(each.name != name for each in rivals) >= MAX_CHALLENGERS:
            raise InputError(f"{managed.name} has {MAX_CHALLENGERS} challengers already: retire one first")

    def add(
        self, managed: ManagedStrategy, name: str, maker: StrategyMaker, span_ns: int | None = None
    ) -> None:
        """It starts flat, and retires after `span_ns`."""
        self.check_room(managed, name)
        if span_ns and not self._now_ns:
            raise InputError("the market has had no event yet, from which that span could count: try again")
        ends_ns = span_ns and self._now_ns + span_ns
        challenger = Challenger(name, self._started_copy(managed, maker), ends_ns)
        managed.contest.add(challenger, partial(self._started_copy, managed, managed.maker))
        self._list_copies()

    def retire(self, name: str) -> None:
        self.named(name)[0].contest.remove(name)
        self._list_copies()

    def follow_swap(self, managed: ManagedStrategy) -> None:
        if managed.contest.champion:
            managed.contest.replace_champion(self._started_copy(managed, managed.maker)).close()
            self._list_copies()

    def strongest(self) -> str:
        """The name of the one with the most evidence."""
        if not (challengers := [challenger for _, challenger in self if not challenger.copy.failure]):
            raise InputError("there is no challenger to promote")
        return max(challengers, key=lambda each: each.evidence.strength).name

    def former_champion_of(self, managed: ManagedStrategy) -> str:
        for challenger in managed.contest.challengers.values():
            if challenger.is_former_champion:
                return challenger.name
        raise InputError(f"{managed.name} has no earlier champion to go back to")

    def check_evidence(self, name: str) -> None:
        managed, challenger = self.named(name)
        if failure := challenger.copy.failure:
            raise InputError(f"{name} has failed on paper: {failure}. To promote it anyway, pass --force")
        if not challenger.has_earned_promotion:
            found = challenger.comparison()
            raise InputError(
                f"{name} has not shown that it is better than {managed.name}: its lead is "
                f"{amount(found['lead'])} after {found['minutes']:,} minutes, and the evidence is "
                f"{found['evidence']:.2g} of the {NEEDED:g} needed. Give it more time, or pass --force"
            )

    def promote(self, name: str) -> ManagedStrategy:
        managed, challenger = self.named(name)
        copy = challenger.copy
        for each in (copy.maker, managed.maker):  # so that a restart does not depend on the config's files
            managed.store.keep(each)
        self._roster.replace(managed, copy.maker, None if copy.failure or copy.is_behind else copy.host)
        managed.contest.promote(name, managed.name)
        managed.name = name
        self._list_copies()
        if copy.is_stopped:
            self.follow_swap(managed)
        return managed

    def close(self) -> None:
        for copy in self._copies:
            copy.host.dismiss()

    def snapshot_of(self, managed: ManagedStrategy) -> dict[str, Any]:
        contest = managed.contest
        return {
            "configured": {
                name: digest
                for name, digest in self._configured.items()
                if self._champions[name] == managed.key
            },
            "now_ns": self._now_ns,
            "champion": contest.champion and contest.champion.snapshot(),
            "challengers": {
                name: each.snapshot() | {"maker": each.copy.maker.snapshot(), "copy": each.copy.snapshot()}
                for name, each in contest.challengers.items()
            },
        }

    async def restore(self, managed: ManagedStrategy, saved: Mapping[str, Any]) -> None:
        self._resumed_ns = saved["now_ns"]
        self._configured |= saved["configured"]
        for name, own in saved["challengers"].items():
            try:
                if maker := self._roster.find_maker(managed, own["maker"]):
                    await self._restore_challenger(managed, name, maker, saved)
            except (InputError, RunError) as error:  # it must not keep the real strategies from starting
                warnings.warn(f"the challenger {name} is left out: {error}", RuntimeWarning, stacklevel=2)
            if name not in managed.contest.challengers:
                self._configured.pop(name, None)
        self._list_copies()

    async def _restore_challenger(
        self, managed: ManagedStrategy, name: str, maker: StrategyMaker, saved: Mapping[str, Any]
    ) -> None:
        contest, own = managed.contest, saved["challengers"][name]
        with ExitStack() as unless_whole:

            async def restored(maker: StrategyMaker, state: Mapping[str, Any]) -> PaperCopy:
                unless_whole.callback((copy := self._new_copy(managed, maker)).close)
                await copy.restore(state, self._engine.rows_done, self._max_lag_s)
                return copy

            challenger = Challenger(name, await restored(maker, own["copy"]))
            contest.champion = contest.champion or await restored(managed.maker, saved["champion"])
            unless_whole.pop_all()
        contest.challengers[name] = challenger
        challenger.compare_with(contest.champion)
        challenger.restore(own)

    @property
    def _now_ns(self) -> int:
        return self._resumed_ns if self._latest is None else int(self._latest["ts_ns"][-1])

    def _new_copy(self, managed: ManagedStrategy, maker: StrategyMaker) -> PaperCopy:
        with warnings.catch_warnings(action="ignore"):  # the check has said it all
            copy = PaperCopy(maker, managed.terms)
        copy.failed.subscribe(partial(self._tell_of_failure, managed, copy))
        return copy

    def _started_copy(self, managed: ManagedStrategy, maker: StrategyMaker) -> PaperCopy:
        copy = self._new_copy(managed, maker)
        if self._engine.stats.trades:
            copy.take_market_from(managed.host, self._roster.swapper.recent_events())
        copy.start(self._engine.rows_done)
        return copy

    def _list_copies(self) -> None:
        self._copies = [copy for each in self._roster for copy in each.contest.copies()]

    def _follow(self, batch: Batch) -> None:
        self._latest = batch.events
        for copy in self._copies:
            copy.follow(batch)

    def _on_tick(self) -> None:
        self.catch_up()
        for name in [each.name for _, each in self if each.ends_ns and each.ends_ns <= self._now_ns]:
            self.retire(name)
            self.expired.publish(name)

    def _tell_of_failure(self, managed: ManagedStrategy, copy: PaperCopy, error: Exception) -> None:
        names = (
            f"the challenger {each.name}"
            for each in managed.contest.challengers.values()
            if each.copy is copy
        )
        who = next(
            names, f"the paper copy of {managed.name if copy.maker is managed.maker else copy.maker.label}"
        )
        _log.error(text := f"{who} has failed, and real trading goes on: {error}")
        self._engine.bus.alarms.publish("challenger_failed", text)
