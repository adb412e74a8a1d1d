"""Watches, from the exchange's side, that no position is left without its stop."""

from tapewise.venue.messages import Reason

from campaign.judge import HELD_BEFORE, UNIT


class StopWatch:
    def __init__(self, exchange, has_stops):
        self._core, self._has_stops, self._dropped = exchange._core, has_stops, []
        self._opened_ns = {}  # by symbol: when its position was opened
        self._core.ledger.listeners.append(self._on_report)

    def violations(self):
        return [*self._dropped, *self.unprotected()]

    def unprotected(self):
        """At rest, a position has one stop of its size, and a flat symbol has none."""
        for name, listing in self._core.listings.items():
            held = self._core.market(listing).position.qty
            stops = [(-order.side * order.qty, order.price) for order in self._stops_in(name)]
            if self._core.is_spot:  # dust has no stop, and neither have the coins from before
                held = (held - round(HELD_BEFORE.get(name, 0) * UNIT)) // listing.lot * listing.lot
                if not stops and held * listing.last_price / UNIT**2 < 1.05 * listing.min_notional:
                    continue
            if [qty for qty, _ in stops] != [held] * bool(held and self._has_stops):
                yield f"the position in {name} is {held}, and its stops are {stops}"

    def _stops_in(self, symbol):
        return [o for o in self._core.ledger.working_in(symbol) if o.stop_type and o.state == "open"]

    def _on_report(self, order, fill):
        """On spot a stop must give its coins up for a sale, so there only the state at rest is judged."""
        if fill and fill.kind != "funding" and abs(fill.holding.qty) == fill.qty - fill.closed:
            self._opened_ns[fill.symbol] = fill.ts_ns
        if (
            self._core.is_spot
            or not order.stop_type
            or (order.state, order.reason) != ("canceled", Reason.NONE)
        ):
            return
        held = self._core.ledger.holdings[order.symbol].qty
        is_its_position = order.side * held < 0 and self._opened_ns[order.symbol] < order.created_ns
        if is_its_position and not any(each.side == order.side for each in self._stops_in(order.symbol)):
            self._dropped.append(f"{order.client_id} was cancelled with no stop in its place")
