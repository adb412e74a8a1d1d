"""A trading desk for the venue's tests: a real stack, with short words for orders and prints."""

from tapewise.venue.engine.calls import dispatch_event
from tapewise.venue.events import Kind
from tapewise.venue.messages import Event
from tapewise.venue.stack import VenueStack

MS = 1_000_000
SECOND = 1_000 * MS
HOUR = 3_600 * SECOND
DAY = 24 * HOUR
MIDNIGHT = 1_704_067_200 * SECOND  # 2024-01-01 UTC

FREE = {"maker_fee_bps": 0, "taker_fee_bps": 0}


class Desk:
    """Symbols 1 and 2 have a tick of 0.1. Size costs nothing unless a test asks for `impact_bps`."""

    def __init__(self, equity=10_000.0, **overrides):
        model = {"impact_bps": 0, "depth_factor": 1, "queue_factor": 1, "rate_limits": ()}
        self.stack = VenueStack.binance_um_futures(1, equity, **model | overrides)
        for symbol in (1, 2):
            self.stack.set_instrument(symbol, tick_size=0.1)
        self.executor, self.account = self.stack.executor(), self.stack.account()
        self.now = MIDNIGHT + HOUR
        self._reports = []
        self._last_id = 0

    def buy(self, quantity, price=None, **options):
        return self.order("buy", quantity, price, **options)

    def sell(self, quantity, price=None, **options):
        return self.order("sell", quantity, price, **options)

    def stop(self, side, quantity, price, **options):
        return self.order(side, quantity, price, "stop", **options)

    def order(self, side, quantity, price=None, kind="limit", **options):
        self._last_id += 1
        kind = "market" if price is None else kind
        self.executor.submit_order(self._last_id, side, price, quantity, kind, **options)
        return self._last_id

    def taker_buys(self, price, quantity=1.0, symbol=1, **when):
        self.executor.on_trade_qty(symbol, price, quantity, True, self._tick(**when))

    def taker_sells(self, price, quantity=1.0, symbol=1, **when):
        self.executor.on_trade_qty(symbol, price, quantity, False, self._tick(**when))

    def book(self, bids, asks, symbol=1, **when):
        self.executor.on_book_snapshot(symbol, bids, asks, self._tick(**when))

    def level(self, side, price, quantity, **when):
        self._tape_row(Kind.LEVEL, ("bid", "ask").index(side), price, quantity, self._tick(**when))

    def mark(self, price, **when):
        self._tape_row(Kind.MARK, 0, price, 0, self._tick(**when))

    def wait(self, **when):
        self.stack.advance(self._tick(**when))

    def open_position(self, quantity, price, symbol=1):
        """Trade exactly this, at exactly this price."""
        side, show = ("buy", self.taker_buys) if quantity > 0 else ("sell", self.taker_sells)
        show(price, symbol=symbol)
        self.order(side, abs(quantity), symbol=symbol)
        show(price, symbol=symbol)

    def reports(self):
        self._reports += self.executor.reports()
        return self._reports

    def story(self, order_id):
        """Each report of one order, such as "accepted" or "rejected: lot_size"."""
        own = [report for report in self.reports() if report["order_id"] == order_id]
        return [report["status"] + (f": {report['reason']}" if report["reason"] else "") for report in own]

    def fills(self, order_id):
        own = [fill for fill in self.executor.fills_list() if fill["order_id"] == order_id]
        return [(fill["quantity"], fill["price"], "maker" if fill["is_maker"] else "taker") for fill in own]

    def _tick(self, after=10 * MS, at=None):
        self.now = self.now + after if at is None else at
        return self.now

    def _tape_row(self, kind, side, price, quantity, ts_ns):
        # Only tapes carry these rows, so the executor has no method for them.
        simulator = self.stack._simulator
        row = Event(ts_ns, 1, int(kind), side, round(price * 1e8), round(quantity * 1e8), 0)
        if dispatch_event(simulator.venue, row):
            simulator.collect_reports()
