"""The shadow twin: beside a live run, the simulated venue gets the same orders and the same market."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from tapewise.service.execution.twin.latency_adjusted import LatencyAdjustedShadow, dispatch_all
from tapewise.service.execution.twin.pairs import Pair
from tapewise.service.persistence.records import Comparison
from tapewise.venue.blueprint import Blueprint
from tapewise.venue.engine.calls import dispatch_event
from tapewise.venue.events import Events, Kind
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import Event, Report, Request, Status, cancel_request
from tapewise.venue.profile import VenueProfile
from tapewise.venue.simulator import Simulator
from tapewise.venue.units import SCALE, SECOND_NS

# Its position drifts from the real one, so it must never lack margin or be liquidated.
_ENDLESS_WALLET = 1e15
# News of a fill can outrun the print that caused it.
_GRACE_NS = SECOND_NS


class Twin:
    """It is told of orders and events, and touches nothing of the run."""

    def __init__(self, profile: VenueProfile, instruments: Iterable[Instrument]) -> None:
        self.on_compared: Callable[[Comparison], None] = lambda comparison: None
        listed = {i.symbol_id: replace(i, min_notional=None) for i in instruments}
        exact = {"latency_ms": 0.0, "slippage_bps": 0.0, "rate_limits": ()}
        self.simulator, trailing = (
            Simulator(Blueprint(assumed, _ENDLESS_WALLET, listed, has_book=True, keeps_fills=False))
            for assumed in (profile, profile.model_copy(update=exact))
        )
        self._hindsight = LatencyAdjustedShadow(trailing)
        self._pairs: dict[int, Pair] = {}
        # Those that take, or whose live order has ended. Resting orders cost a batch nothing, however many.
        self._closing: dict[int, Pair] = {}

    def send(self, request: Request, position: int) -> None:
        """`position` is the real one, which decides how much a reduce-only order can trade."""
        if request.side:
            qty = min(request.qty, -request.side * position) if request.reduce_only else request.qty
            if qty <= 0:
                return
            request = request._replace(qty=qty, reduce_only=False)
            self._pairs[request.order_id] = pair = Pair(request, self.simulator.venue.now_ns)
            if pair.takes:
                self._closing[request.order_id] = pair
        self.simulator.send(request)

    def dispatch_event(self, event: Event) -> None:
        _, _, kind, *_ = event  # it may be a plain tuple
        if kind != Kind.MARK and dispatch_event(self.simulator.venue, event):
            self.simulator.collect_reports()

    def dispatch_events(self, events: Events, start: int, stop: int) -> None:
        dispatch_all(self.simulator, events[start:stop])

    def hear(self, report: Report) -> None:
        if pair := self._pairs.get(report.order_id):
            pair.live.add(report)
            if pair.live.ended_ns and not pair.give_up_ns:
                grace_ns = _GRACE_NS if report.status == Status.FILL else 1
                pair.give_up_ns = self.simulator.venue.now_ns + grace_ns
                self._closing[report.order_id] = pair

    def compare(self, shown: Events) -> None:
        """After each batch of events."""
        simulator, pairs, trailing = self.simulator, self._pairs, self._hindsight.simulator
        now_ns = simulator.venue.now_ns
        self._hindsight.follow(shown, self._closing.values(), now_ns)
        for venue in (simulator, trailing):
            for report in venue.reports:
                pair = pairs.get(report.order_id)
                if pair and (outcome := pair.twin if venue is simulator else pair.hindsight):
                    outcome.add(report)
            venue.reports.clear()
        for order_id, pair in sorted(self._closing.items()):
            symbol_id = pair.request.symbol_id
            if pair.has_ended:
                del pairs[order_id], self._closing[order_id]
                name, mark = simulator.blueprint.instruments[symbol_id].name, simulator.market(symbol_id).mark
                self.on_compared(pair.compared(str(name), mark / SCALE))
            elif 0 < pair.give_up_ns <= now_ns and not pair.twin.ended_ns:
                pair.give_up_ns = now_ns + _GRACE_NS
                simulator.send(cancel_request(order_id, symbol_id))
