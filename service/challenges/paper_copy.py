"""One strategy alone on a simulated venue of its own, following the events of a run."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import structlog

from tapewise.service.challenges.evidence import PERIOD_NS
from tapewise.service.data.source import Source
from tapewise.service.engine.blame import blamed
from tapewise.service.engine.bus import Batch, EventBus
from tapewise.service.engine.engine import Engine
from tapewise.service.engine.hosting import Hosting
from tapewise.service.engine.makers import StrategyMaker
from tapewise.service.execution.broker import VenueBroker
from tapewise.service.execution.paper import SimulatedBroker
from tapewise.service.persistence.strategy_state import StrategyState, resume_engine
from tapewise.service.risk.limits import RiskLimits
from tapewise.service.risk.strategy_checks import StrategyRiskChecks
from tapewise.service.system.clock import LONG_AGO_NS
from tapewise.service.system.topics import Topic
from tapewise.strategies.handover import inherit_market
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.policy import settings_of
from tapewise.venue.compiler import copy_state
from tapewise.venue.errors import RunError
from tapewise.venue.events import Events
from tapewise.venue.instruments import SymbolRegistry, add_instrument
from tapewise.venue.messages import Reason
from tapewise.venue.stack import VenueStack

_MAX_WAITING_ROWS = 1_000_000
_log = structlog.get_logger()


@dataclass(frozen=True)
class Terms:
    """What a champion's copy and its challengers all trade under."""

    source: Source
    broker: VenueBroker  # the run's own
    stack: VenueStack
    hosting: Hosting
    own_limits: RiskLimits | None


class PaperCopy:
    """Its events wait until `catch_up`, so that it holds up no real order. A failure stops only itself."""

    def __init__(self, maker: StrategyMaker, terms: Terms) -> None:
        self.maker = maker
        self.failure: Exception | None = None
        self.failed: Topic[Exception] = Topic()
        self.sampled: Topic[int, float] = Topic()  # a period's number, and the equity at its first event
        self.waiting_rows = 0
        self._source, self._waiting, self._is_resuming = terms.source, deque[Batch](), False
        strategy, run, registry = maker.new(), terms.broker, SymbolRegistry()
        settings = settings_of(strategy) if maker.content else None
        trained = {i.symbol_id: i for i in settings.instruments()} if settings else {}
        for listed in (i for i in run.listed_instruments() if i.symbol_id in strategy.symbols):
            rules = replace(trained.get(listed.symbol_id, listed), name=run.registry[listed.symbol_id].name)
            add_instrument(registry, run.venue_name, rules)
        limits = run.risk.limits if run.risk.is_enforced else None
        self.broker = broker = SimulatedBroker(
            registry, EventBus(), terms.stack.copy(), limits, run.risk.venue_clock
        )
        broker.risk.log = _log.bind(on_paper=maker.label)
        self.engine = engine = Engine(broker)
        engine.symbol_names = terms.source.symbol_names
        totals, self._risk = broker.assign("paper", strategy.symbols), None
        if terms.own_limits:
            self._risk = StrategyRiskChecks(terms.own_limits, broker.portfolio, totals, list(registry))
            self._risk.log = broker.risk.log
            broker.risk.nest(self._risk, strategy.symbols)
        self.host = engine.add_strategy(strategy, terms.hosting.kind_for(strategy, broker, self._fail))
        self.state = StrategyState(self.host)
        terms.source.prepare(strategy)
        terms.source.add_funding_sink(broker.funding)
        broker.bus.failures.subscribe(self._fail)
        broker.bus.sample_due.subscribe(self._sample)
        engine.sample_at(0)

    @property
    def is_behind(self) -> bool:
        return self.host.is_behind and not self.failure

    @property
    def is_stopped(self) -> bool:
        """For good: nobody can lift a halt or a drawdown limit on a copy."""
        statuses = (risk.status for risk in (self.broker.risk, self._risk) if risk)
        return bool(self.failure) or any(status.why and not status.ends_with_day for status in statuses)

    def start(self, rows_done: int) -> None:
        """`rows_done` are those that the run has been through."""
        self._source.give_past(self.host, rows_done, self.broker.bus)
        self._guarded(self.engine.start)

    def take_market_from(self, other: StrategyHost, recent: Events) -> None:
        """For one that joins midway, since a book comes whole only once."""
        inherit_market(other, self.host, recent)
        simulator = self.broker.simulator
        for symbol in () if other.is_behind else other.trader.symbols:
            simulator.revise(has_book=simulator.blueprint.has_book or bool(symbol.data.has_book))
            data = simulator.market(symbol.symbol_id).data
            tick = data.tick
            copy_state(symbol.data, data)
            data.tick = tick

    def close(self) -> None:
        self._source.release(self.host)
        self._source.remove_funding_sink(self.broker.funding)
        self.host.dismiss()

    def follow(self, batch: Batch) -> None:
        if not self.failure:
            self._waiting.append(batch)
            self.waiting_rows += len(batch.events)
            if self.waiting_rows > _MAX_WAITING_ROWS:
                self._fail(RunError(f"it fell {_MAX_WAITING_ROWS:,} events behind the market"))

    def catch_up(self) -> None:
        """It stops where its strategy falls behind, since a late order would fill differently."""
        self._guarded(self._dispatch_waiting)

    def figures(self) -> dict[str, Any]:
        summary = self.engine.account_summary()
        shown = {name: summary[name] for name in ("fills", "fills_digest", "pnl", "positions")}
        reason = summary["risk_reason"] or (self._risk and self._risk.reason)
        return shown | {"failure": self.failure and str(self.failure), "risk_reason": reason}

    def snapshot(self) -> dict[str, Any]:
        return self.engine.snapshot() | {
            "trades": self.engine.stats.trades,
            "state": self.state.snapshot(),
            "own_risk": self._risk and self._risk.snapshot(),
            "sample_ns": self.engine.sample_ns,
            "failure": self.failure and str(self.failure),
        }

    async def restore(self, saved: Mapping[str, Any], rows_done: int, patience_s: float) -> None:
        """In place of `start`. One that had failed stays so: it has missed events."""
        await resume_engine(self.engine, saved, [(self.state, saved["state"])], patience_s)
        if self._risk and saved["own_risk"]:
            self._risk.restore(saved["own_risk"])
        self.engine.sample_at(saved["sample_ns"])
        if saved["failure"]:
            self._fail(RunError(saved["failure"]))
        self._source.give_past(self.host, rows_done, self.broker.bus)
        self._hold(self._source.is_realtime)

    def _dispatch_waiting(self) -> None:
        waiting, engine = self._waiting, self.engine
        while waiting and not self.host.is_behind:
            events, made_ns = waiting.popleft()
            if self._is_resuming and made_ns != LONG_AGO_NS:
                self._hold(False)
            count = engine.dispatch(events, made_ns)
            if self.failure:
                return
            self.waiting_rows -= count
            if count < len(events):
                waiting.appendleft(Batch(events[count:], made_ns))
            engine.bus.dispatched.publish(Batch(events[:count], made_ns))

    def _hold(self, is_resuming: bool) -> None:
        """After a restart on a feed, it adds no order until the trades that it missed are through."""
        self._is_resuming = self.host.is_held = is_resuming
        self.broker.holds = dict.fromkeys(self.host.contexts if is_resuming else (), Reason.STALE_DATA)

    def _sample(self, ts_ns: int) -> None:
        period = ts_ns // PERIOD_NS
        self.engine.sample_at((period + 1) * PERIOD_NS)
        if not self.host.formulas or self.host.formulas.is_warm:
            self.sampled.publish(period, self.broker.worth()[0])

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self._fail(blamed(error))

    def _fail(self, error: Exception) -> None:
        if not self.failure:
            self.failure, self.waiting_rows = error, 0
            self._waiting.clear()
            self._source.remove_funding_sink(self.broker.funding)
            self.failed.publish(error)
