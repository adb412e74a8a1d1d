"""The shadow twin: beside a live run, the simulated venue gets the same orders and the same market."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from tapewise.service.engine.bus import Batch
from tapewise.service.engine.engine import Engine
from tapewise.service.execution.twin.gap import RECENT_ORDERS, TwinGap
from tapewise.service.execution.twin.latency_adjusted import LatencyAdjustedShadow, dispatch_all
from tapewise.service.execution.twin.pairs import Pair
from tapewise.service.persistence.records import Comparison
from tapewise.service.risk.status import RiskState
from tapewise.service.system.topics import Topic
from tapewise.venue.blueprint import Blueprint
from tapewise.venue.events import Events
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import Report, Request, Status, cancel_request, is_cancel
from tapewise.venue.profile import VenueProfile
from tapewise.venue.simulator import Simulator
from tapewise.venue.units import SCALE, SECOND_NS

# Its position drifts from the real one, so it must never lack margin or be liquidated.
_ENDLESS_WALLET = 1e15
# News of a fill can outrun the print that caused it.
_GRACE_NS = SECOND_NS


class Twin:
    """It listens to the bus, and touches nothing of the run but to halt it at a limit on the gap."""

    def __init__(self, engine: Engine, profile: VenueProfile) -> None:
        self.compared: Topic[Comparison] = Topic()
        self.recent: deque[Comparison] = deque(maxlen=RECENT_ORDERS)
        self.count = 0
        exact = {"latency_ms": 0.0, "slippage_bps": 0.0, "rate_limits": ()}
        self.simulator, trailing = (
            Simulator(Blueprint(assumed, _ENDLESS_WALLET, has_book=True, keeps_fills=False))
            for assumed in (profile, profile.model_copy(update=exact))
        )
        self._shadow = LatencyAdjustedShadow(trailing)
        self._pairs: dict[int, Pair] = {}
        # Those that take, or whose live order has ended. Resting orders cost a batch nothing, however many.
        self._closing: dict[int, Pair] = {}
        # Orders and reports, each with how many of its batch's rows came before it.
        self._backlog: list[tuple[int, Callable[[], None]]] = []
        self._batches: list[tuple[Events, list[tuple[int, Callable[[], None]]]]] = []
        self._engine, self._has_halted = engine, False

    def start(self, instruments: Iterable[Instrument]) -> None:
        engine, listed = self._engine, [replace(i, min_notional=None) for i in instruments]
        for simulator in (self.simulator, self._shadow.simulator):
            simulator.list_instruments(listed)
        engine.bus.orders.subscribe(self._note_order)
        engine.bus.reports.subscribe(lambda report: self._note(partial(self._hear, report)))
        engine.bus.dispatched.subscribe(self._note_batch)
        engine.bus.ticks.subscribe(self._catch_up)
        engine.bus.ticks.subscribe(self._enforce_limits)

    def _note_order(self, request: Request) -> None:
        self._note(partial(self._send, request, self._engine.portfolio.positions[request.symbol_id].qty))

    def _note(self, work: Callable[[], None]) -> None:
        self._backlog.append((self._engine.rows_in_hand, work))

    def _note_batch(self, batch: Batch) -> None:
        self._batches.append((batch.events, self._backlog))
        self._backlog = []

    def _catch_up(self) -> None:
        """At a tick, so that its work holds no order up. The outcome is the same whenever that is."""
        batches, self._batches = self._batches, []
        for events, backlog in batches:
            seen = 0
            for rows, work in backlog:
                if rows > seen:
                    dispatch_all(self.simulator, events[seen:rows])
                    seen = rows
                work()
            dispatch_all(self.simulator, events[seen:])
            self._compare(events)

    def _enforce_limits(self) -> None:
        risk = self._engine.broker.risk
        if risk.status.state == RiskState.HALTED:
            return
        if self._has_halted:  # the operator has accepted these orders
            self._has_halted = False
            self.recent.clear()
        is_limited = risk.limits.max_twin_gap_bps or risk.limits.max_twin_gap_ms
        if is_limited and (why := TwinGap.of(self.recent).breach(risk.limits)):
            self._has_halted = True
            risk.halt(why)

    def _send(self, request: Request, position: int) -> None:
        """`position` is the real one, which decides how much a reduce-only order can trade."""
        if not is_cancel(request):
            qty = min(request.qty, -request.side * position) if request.reduce_only else request.qty
            if qty <= 0:
                return
            request = request._replace(qty=qty, reduce_only=False)
            self._pairs[request.order_id] = pair = Pair(request, self.simulator.venue.now_ns)
            if pair.takes:
                self._closing[request.order_id] = pair
        self.simulator.send(request)

    def _hear(self, report: Report) -> None:
        if pair := self._pairs.get(report.order_id):
            pair.live.add(report)
            if pair.live.ended_ns and not pair.give_up_ns:
                grace_ns = _GRACE_NS if report.status == Status.FILL else 1
                pair.give_up_ns = self.simulator.venue.now_ns + grace_ns
                self._closing[report.order_id] = pair

    def _compare(self, events: Events) -> None:
        simulator, pairs, trailing = self.simulator, self._pairs, self._shadow.simulator
        now_ns = simulator.venue.now_ns
        self._shadow.follow(events, self._closing.values(), now_ns)
        for venue in (simulator, trailing):
            for report in venue.reports:
                pair = pairs.get(report.order_id)
                if pair and (outcome := pair.twin if venue is simulator else pair.adjusted):
                    outcome.add(report)
            venue.reports.clear()
        for order_id, pair in sorted(self._closing.items()):
            symbol_id = pair.request.symbol_id
            if pair.has_ended:
                del pairs[order_id], self._closing[order_id]
                name, mark = simulator.blueprint.instruments[symbol_id].name, simulator.market(symbol_id).mark
                self.recent.append(pair.compared(str(name), mark / SCALE))
                self.count += 1
                self.compared.publish(self.recent[-1])
            elif 0 < pair.give_up_ns <= now_ns and not pair.twin.ended_ns:
                pair.give_up_ns = now_ns + _GRACE_NS
                simulator.send(cancel_request(order_id, symbol_id))
