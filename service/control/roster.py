"""The strategies of a run that trade, by name."""

import asyncio
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import structlog

from tapewise.service.challenges.paper_copy import Terms
from tapewise.service.control.bundle_store import BundleStore
from tapewise.service.control.kill_switch import KillSwitch
from tapewise.service.control.loaded import LoadedStrategy
from tapewise.service.control.managed import ManagedStrategy
from tapewise.service.control.swap import Swapper
from tapewise.service.data.source import Source
from tapewise.service.engine.blame import blaming_strategy
from tapewise.service.engine.engine import Engine
from tapewise.service.engine.hosting import Hosting
from tapewise.service.engine.loading import load_builder
from tapewise.service.engine.makers import StrategyMaker
from tapewise.service.execution.broker import VenueBroker
from tapewise.service.persistence.records import Controls
from tapewise.service.persistence.strategy_state import StrategyState
from tapewise.service.risk.limits import RiskLimits
from tapewise.service.risk.strategy_checks import StrategyRiskChecks
from tapewise.service.system.topics import Topic
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError
from tapewise.venue.stack import VenueStack

_log = structlog.get_logger()


@dataclass(frozen=True)
class Surroundings:
    engine: Engine
    broker: VenueBroker
    source: Source
    stack: VenueStack
    hosting: Hosting
    folder: Path | None
    fit: Callable[[Sequence[int], Bundle, bool], Bundle]  # to these symbols. With True, a mismatch only warns


class Roster:
    def __init__(self, run: Surroundings, swapper: Swapper) -> None:
        self.swapper = swapper
        self.failed: Topic[ManagedStrategy, Exception] = Topic()
        self.restricted: Topic[()] = Topic()  # by a limit of a strategy's own, or no longer
        self._run, self._strategies = run, list[ManagedStrategy]()
        self._makers: dict[str, StrategyMaker] = {}  # by their names in the config
        run.engine.bus.started.subscribe(self._publish_bundles)

    def __iter__(self) -> Iterator[ManagedStrategy]:
        return iter(self._strategies)

    def __len__(self) -> int:
        return len(self._strategies)

    def named(self, name: str | None) -> ManagedStrategy:
        """With None, the only one."""
        names = ", ".join(each.name for each in self)
        if name is None and len(self) > 1:
            raise InputError(f"say which strategy, with --name: {names}")
        for each in self:
            if name in (None, each.name):
                return each
            if name in each.contest.challengers:
                raise InputError(
                    f"{name} is a challenger, and trades only on paper: promote it, or retire it"
                )
        raise InputError(f"no strategy is called {name!r}: those that trade are {names}")

    def add_all(self, loaded: Sequence[LoadedStrategy]) -> None:
        """Challengers are only noted."""
        run, broker = self._run, self._run.broker
        self._makers = {each.config.name: each.maker for each in loaded}
        trading = [each for each in loaded if not each.config.challenges]
        broker.list_symbols()
        totals = [broker.assign(each.config.name, each.strategy.symbols) for each in trading]
        for each, own in zip(trading, totals, strict=True):
            symbol_ids, limits, risk = sorted(each.strategy.symbols), each.config.limits, None
            # Among several, each also needs checks of its own so that its troubles restrict only itself.
            if limits or (len(trading) > 1 and broker.risk.is_enforced):
                instruments = [broker.registry[i] for i in symbol_ids]
                risk = StrategyRiskChecks(limits or RiskLimits(), broker.portfolio, own, instruments)
                broker.risk.nest(risk, symbol_ids)
                risk.status_changed.subscribe(self.restricted.publish)
            host = run.engine.add_strategy(each.strategy, self._kind_for(each.strategy, limits))
            switch = KillSwitch(run.engine.router, broker, Controls(), host.contexts)
            store = BundleStore(partial(run.fit, each.only), run.folder, load_builder(each.config.builder))
            terms = Terms(run.source, broker, run.stack, Hosting(run.hosting.uses_threads), limits)
            parts = StrategyState(host), switch, own, risk, store, terms
            self._strategies.append(ManagedStrategy(each, each.config.name, each.maker, *parts))

    def replace(
        self, managed: ManagedStrategy, maker: StrategyMaker, on_paper: StrategyHost | None = None
    ) -> None:
        with warnings.catch_warnings(action="ignore"):  # the check has said it all
            self.swapper.check(strategy := maker.new(), managed.host)
            host = self.swapper.swap(
                managed.host, strategy, self._kind_for(strategy, managed.terms.own_limits), on_paper
            )
        managed.state, managed.maker, managed.failure = StrategyState(host), maker, None
        for warning in maker.warnings:
            _log.warning(warning)
        if self._run.engine.is_running:
            managed.store.publish(managed.key, maker)
            with blaming_strategy():
                host.call(strategy.on_start)

    def find_maker(self, managed: ManagedStrategy, saved: Mapping[str, Any]) -> StrategyMaker | None:
        """None if the config no longer has it, and the state folder has no copy."""
        if (maker := self._makers.get(saved["origin"])) and maker.digest == saved["digest"]:
            return maker
        return managed.store.recall(saved) if saved["origin"] is None or managed.store.has(saved) else None

    async def catch_up(self, patience_s: float) -> None:
        if behind := self._run.engine.hosts_behind:
            await asyncio.gather(*(host.catch_up(patience_s) for host in behind))

    async def leave(self, patience_s: float) -> None:
        await asyncio.gather(*(host.leave(patience_s) for host in self._run.engine.hosts))

    def _publish_bundles(self) -> None:
        for each in self:
            each.store.publish(each.key, each.maker)

    def _kind_for(self, strategy: Strategy, limits: RiskLimits | None) -> Callable[..., StrategyHost]:
        def on_failure(error: Exception) -> None:
            managed = next(each for each in self if set(each.host.contexts) == set(strategy.symbols))
            self.failed.publish(managed, error)

        hosting = self._run.hosting
        if self._run.source.is_realtime and limits and limits.max_data_age_seconds:
            hosting = replace(hosting, max_lag_s=min(hosting.max_lag_s, limits.max_data_age_seconds))
        return hosting.kind_for(strategy, self._run.broker, on_failure)
