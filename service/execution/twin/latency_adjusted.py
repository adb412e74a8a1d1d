"""A second simulated venue that trails the market, so that it can take each order when the exchange did.

What then remains between its price and the live one is slippage, and not latency.
"""

from collections.abc import Iterable

import numpy as np

from tapewise.service.execution.twin.pairs import Outcome, Pair
from tapewise.venue.engine.calls import dispatch_events, pass_time
from tapewise.venue.events import Events, Kind
from tapewise.venue.simulator import Simulator
from tapewise.venue.units import NEVER_NS, SECOND_NS

_PATIENCE_NS = 30 * SECOND_NS


class LatencyAdjustedShadow:
    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self._waiting: list[Events] = []
        self._held_at_ns = 0
        self._traded_ns: dict[int, int] = {}  # by symbol

    def follow(self, events: Events, pairs: Iterable[Pair], now_ns: int) -> None:
        """It goes no further than the sending of an order whose arrival is not known yet."""
        if len(events):
            self._waiting.append(np.ascontiguousarray(events))
            self._traded_ns.update(
                events[events["kind"] == Kind.TRADE.value][["symbol_id", "ts_ns"]].tolist()
            )
        arrived, horizon_ns = [], NEVER_NS
        for pair in (pair for pair in pairs if pair.awaits_adjusted):
            if now_ns - pair.sent_ns > _PATIENCE_NS + max(pair.live.arrived_ns - pair.sent_ns, 0):
                pair.adjusted = Outcome(ended_ns=now_ns)
            elif pair.live.arrived_ns:
                arrived.append(pair)
            else:
                horizon_ns = min(horizon_ns, pair.sent_ns)
        for pair in sorted(arrived, key=lambda pair: pair.live.arrived_ns):
            before_ns = pair.live.arrived_ns - 1
            # The book comes on a stream of its own, which can outrun the trades.
            if before_ns > horizon_ns or before_ns >= self._traded_ns.get(pair.request.symbol_id, 0):
                horizon_ns = min(horizon_ns, before_ns)
                break
            self._dispatch_until(before_ns)
            if pass_time(self.simulator.venue, before_ns):
                self.simulator.collect_reports()
            pair.adjusted = Outcome()
            self.simulator.send(pair.request)
        if horizon_ns == NEVER_NS or horizon_ns != self._held_at_ns:
            self._dispatch_until(horizon_ns)
        self._held_at_ns = horizon_ns

    def _dispatch_until(self, ts_ns: int) -> None:
        batches, self._waiting = self._waiting, []
        for events in batches:
            is_due = events["ts_ns"] <= ts_ns
            dispatch_all(self.simulator, events[is_due])
            if not is_due.all():
                self._waiting.append(events[~is_due])


def dispatch_all(simulator: Simulator, events: Events) -> None:
    """Marks are left out. One that outran the trades would move the clock on, and fill orders too soon."""
    events, start = events[events["kind"] != Kind.MARK.value], 0
    while (start := dispatch_events(simulator.venue, events, start, len(events)) + 1) <= len(events):
        simulator.collect_reports()
