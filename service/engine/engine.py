"""Hosts the strategies, and dispatches market events and reports to them."""

import struct
import warnings
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

import numpy as np

from tapewise.replay.tape import Tape
from tapewise.service.engine.broker import Broker
from tapewise.service.engine.fast_path import (
    BOOK_ROWS,
    BOOK_UPDATES,
    END,
    MARKS,
    RISK,
    SAMPLE,
    TRADES,
    VENUE,
    LoopState,
    Progress,
    run_until_needed,
)
from tapewise.service.engine.lineup import Lineup
from tapewise.service.engine.routing import OrderRouter
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import EVENT, Events, Kind
from tapewise.venue.messages import Event, Request, cancel_request
from tapewise.venue.units import NEVER_NS

_TRADE = Kind.TRADE.value
_EVERY_KIND = TRADES | MARKS | BOOK_UPDATES | BOOK_ROWS
_ROW = struct.Struct("<q8x2q8xI3Bx")  # an Event's fields, in the layout of EVENT


class Engine:
    def __init__(self, broker: Broker, submit: Callable[[Request], object] | None = None) -> None:
        """`submit` gets the strategies' orders, if not the broker itself."""
        self.broker, self.bus, self.portfolio = broker, broker.bus, broker.portfolio
        self.router = OrderRouter(broker, submit or broker.submit)
        self.stats = self.router.stats
        self.is_running = False
        self.symbol_names: Mapping[int, str | None] = {}  # the source's, which formulas may watch
        self.rows_done = self.resumed_at_trade = 0
        self.taken_up_at = 0.0  # of the event in hand, by `perf_counter`; 0 between batches
        self._one_row = _OneRow()
        self._lineup, self._progress = Lineup(()), Progress.allocate()
        self._state = self._relink(self._lineup)
        self.sample_at(NEVER_NS)
        broker.attach(self)

    @property
    def hosts(self) -> tuple[StrategyHost, ...]:
        return self._lineup.hosts

    @property
    def hosts_behind(self) -> list[StrategyHost]:
        lineup = self._lineup
        return [lineup.hosts[index] for index in lineup.threaded if lineup.hosts[index].is_behind]

    @property
    def rows_in_hand(self) -> int:
        """How far the batch in hand has come; 0 between batches."""
        return self._progress.rows

    @property
    def sample_ns(self) -> int:
        return self._progress.sample_ns

    def sample_at(self, ts_ns: int) -> None:
        """The first event from then on prompts `bus.sample_due`, whose subscriber must call this again."""
        self._progress.sample_ns = ts_ns

    def add_strategy(
        self, strategy: Strategy, kind: Callable[..., StrategyHost] = StrategyHost
    ) -> StrategyHost:
        """It sees the events after the one in hand."""
        name = type(strategy).__name__
        if not hasattr(strategy, "symbols"):
            raise InputError(f"{name}.__init__ must call super().__init__(symbols)")
        if any(strategy is host.strategy for host in self.hosts):
            raise InputError(f"this {name} is in the Runner already")
        for symbol_id in sorted(strategy.symbols):
            if rival := self.portfolio.strategy_in(symbol_id):
                self.broker.share_symbol(symbol_id, rival.strategy)
        host = self._new_host(strategy, kind)
        self.broker.forget_reports_of(strategy.symbols)
        self.portfolio.add_strategy(host)
        self._line_up([*self.hosts, host], host)
        self.hand_over_account(host)
        if self.is_running:
            host.call(strategy.on_start)
        return host

    def replace_strategy(
        self, old: StrategyHost, strategy: Strategy, kind: Callable[..., StrategyHost]
    ) -> StrategyHost:
        """The new one owns the old one's orders and positions, but has yet to be told of them."""
        host = self._new_host(strategy, kind)
        self.deliver_reports()
        old.dismiss()
        self.portfolio.replace_strategy(old, host)
        self.router.replace_strategy(old, host)
        self._line_up([host if each is old else each for each in self.hosts], host)
        return host

    def hand_over_account(self, host: StrategyHost) -> None:
        """Tell it of its positions and working orders, as the portfolio has them."""
        for symbol_id, share in self.portfolio.shares[host].items():
            host.set_position(symbol_id, share.qty, share.entry_price, self.portfolio.wallet_of(symbol_id))
        host.open_orders.clear()
        for order in self.portfolio.orders_of(host):
            self.portfolio.owners[order.order_id] = host
            if not host.adopt_order(order):
                self.router.send(host, cancel_request(order.order_id, order.symbol_id), self.broker.submit)

    def start(self) -> None:
        if not self.is_running:
            self.is_running = True
            for host in self.hosts:
                host.call(host.strategy.on_start)

    def stop(self) -> None:
        if self.is_running:
            self.is_running = False
            for host in self.hosts:
                host.call(host.strategy.on_stop)
                if host.formulas and not host.formulas.is_warm:
                    warnings.warn(
                        f"at the end, {host.formulas.wait_in_words()}", RuntimeWarning, stacklevel=3
                    )

    def dispatch(self, events: Events, made_ns: int = 0) -> int:
        """Return how many it went through: fewer if a strategy has joined, or has fallen behind."""
        self.broker.prepare(events)
        return self._run(np.ascontiguousarray(events), made_ns, self._lineup.watched)

    def dispatch_one(self, event: Event) -> None:
        ts_ns, symbol_id, kind, side, price, qty, more = event
        if symbol_id not in self.portfolio.positions:
            self.broker.registry[symbol_id]  # it names an unknown one
            self.broker.list_symbols()
        row = self._one_row if not self.taken_up_at else _OneRow()  # a hook may pass an event in
        _ROW.pack_into(row.memory, 0, ts_ns, price, qty, symbol_id, kind, side, more)
        self.broker.prepare(row.events if kind else None)
        self._run(row.events, 0, _EVERY_KIND)

    def replay(self, tape: Tape) -> None:
        self.broker.expect_funding(tape.funding)
        for host in self.hosts:
            if host.formulas:
                host.call(host.formulas.add_settlements, tape.funding)
        for events in tape.batches():
            while len(events):
                events = events[self.dispatch(events, int(events["recv_ts_ns"][0])) :]

    def deliver_reports(self) -> None:
        """Also between events: a real venue's reports do not wait for the market."""
        if self.is_running:
            self.router.deliver(self.broker.take_reports(), self.hosts)

    def correct_positions(self) -> None:
        """The portfolio has changed with no report."""
        for host, shares in self.portfolio.shares.items():
            for symbol_id, share in shares.items():
                host.call(
                    host.set_position,
                    symbol_id,
                    share.qty,
                    share.entry_price,
                    self.portfolio.wallet_of(symbol_id),
                )

    def summary(self) -> dict[str, Any]:
        return {
            "trades": self.stats.trades,
            "resumed_at_trade": self.resumed_at_trade,
        } | self.account_summary()

    def account_summary(self) -> dict[str, Any]:
        """A live broker's own counts, which are its journal's, stand in place of this process's."""
        risk = self.broker.risk
        status = {
            "risk_state": str(risk.status.state),
            "risk_reason": risk.reason,
            "restriction": risk.restriction,
        }
        return self.stats.figures() | self.broker.figures() | status

    def snapshot(self) -> dict[str, Any]:
        """A real account is not here: its broker recovers it from the journal and the venue."""
        venue = self.broker.snapshot()
        own = {
            "rows_done": self.rows_done,
            "risk": self.broker.risk.snapshot(),
        } | self.broker.stops.snapshot()
        return {"paper": venue and venue | own | self.router.snapshot() | self.portfolio.snapshot()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.stats.trades = state["trades"]
        if account := state["paper"]:
            self.rows_done = account["rows_done"]
            self.broker.restore(account)
            self.broker.risk.restore(account["risk"])
            self.portfolio.restore(account)
            self.broker.stops.restore(account)
            self.router.restore(account)
        self.resumed_at_trade = self.stats.trades

    def _run(self, events: Events, made_ns: int, watched: int) -> int:
        if not self.is_running:
            raise RunError("the Runner is not running: call runner.start() first")
        lineup, state, broker, simulator = self._lineup, self._state, self.broker, self.broker.simulator
        hosts, threaded, progress, portfolio = lineup.hosts, lineup.threaded, self._progress, self.portfolio
        broker.risk.begin_batch(made_ns)
        if threaded:
            lineup.begin_batch()
        place, step = 0, RISK
        while True:
            # Either moves when it grows, which a hook can bring about.
            if state.venue is not simulator.venue or state.valuation is not portfolio.valuation:
                state = self._relink(lineup)
            place, step, flag, event = run_until_needed(
                state, events, place, step, watched, len(simulator.reports)
            )
            self.taken_up_at = perf_counter()
            if VENUE < step < SAMPLE:
                hosts[step].call_hook(event, flag)
            elif step == END:
                break
            elif step == VENUE:
                if flag:
                    simulator.collect_reports()
                if threaded:
                    lineup.queue_for_late(events, place)
                self.router.deliver(broker.take_reports(), self._lineup.hosts)
                if event[0] >= portfolio.valuation.stops_due_ns and event[2] == _TRADE:
                    broker.stops.follow(event[1], event[0])
            elif step == RISK:
                self._check_risk(event[1], is_priced=flag, is_last=place + 1 == len(events))
            else:
                self.bus.sample_due.publish(event[0])
            if (threaded and lineup.set_late_aside(place, step)) or lineup is not self._lineup:
                events = events[: place + 1]
            step += 1
        if threaded:
            lineup.queue_for_late(events, place)
        self.stats.trades += progress.trades
        self.rows_done += place
        self.taken_up_at, progress.trades, progress.rows = 0.0, 0, 0
        return place

    def _relink(self, lineup: Lineup) -> LoopState:
        state = LoopState(
            venue=self.broker.simulator.venue,
            valuation=self.portfolio.valuation,
            band=self.broker.risk.band,
            traders=lineup.traders,
            wanted=lineup.wanted,
            routes=lineup.routes,
            progress=self._progress,
        )
        if lineup is self._lineup:
            self._state = state
        return state

    def _check_risk(self, symbol_id: int, is_priced: bool, is_last: bool) -> None:
        risk = self.broker.risk
        if is_priced:
            risk.check_losses(symbol_id)
        if self.portfolio.working:
            self.broker.withdraw_orders()
        if is_priced and not is_last:
            risk.rest()

    def _new_host(self, strategy: Strategy, kind: Callable[..., StrategyHost]) -> StrategyHost:
        instruments = self.broker.instruments_for(strategy)
        wallet = self.portfolio.wallet_of(instruments[0].symbol_id)
        host = kind(strategy, instruments, self.router, wallet, self.bus.decisions.publish)
        if host.formulas:
            listed = {instrument.symbol_id: instrument.name for instrument in self.broker.registry}
            host.formulas.watch(
                self.symbol_names or listed, "this run" if self.symbol_names else "the registry"
            )
        return host

    def _line_up(self, hosts: list[StrategyHost], newcomer: StrategyHost) -> None:
        self._lineup = Lineup(hosts)
        self._relink(self._lineup)
        self.bus.strategy_added.publish(newcomer)


class _OneRow:
    """Room for an event, as bytes and as an array."""

    def __init__(self) -> None:
        self.memory = bytearray(_ROW.size)
        self.events: Events = np.frombuffer(self.memory, EVENT)

    def __reduce__(self) -> tuple[Any, ...]:
        return _OneRow, ()  # copies of the two would not share their memory
