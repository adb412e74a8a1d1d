"""Tape rows and requests go into the simulated venue, and listeners hear what comes out."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol

from tapewise.replay.exchange.cursor import Cursor
from tapewise.replay.exchange.ledger import FEE_ASSET, ExchangeLedger
from tapewise.replay.exchange.listing import MARGIN_ASSET, Levels, Listing, Print, list_symbols
from tapewise.replay.exchange.records import ExchangeOrder
from tapewise.replay.tape import Tape
from tapewise.venue.engine.calls import dispatch_event, pass_time
from tapewise.venue.engine.latency import in_transit
from tapewise.venue.engine.reports import has_due_report
from tapewise.venue.engine.state import Market, Venue
from tapewise.venue.errors import InputError
from tapewise.venue.events import Kind
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import Event, Request, cancel_request
from tapewise.venue.profile import MarginBracket, VenueProfile
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import MS_NS, NEVER_NS, SCALE, SECOND_NS


class MarketListener(Protocol):
    def on_print(self, listing: Listing, trade: Print) -> None: ...
    def on_book(self, listing: Listing, bids: Levels, asks: Levels) -> None: ...
    def on_mark(self, listing: Listing) -> None: ...


def served_profile(profile: VenueProfile) -> VenueProfile:
    """An exchange's spot account holds coins, and not shares."""
    is_of_shares = profile.market == "spot" and profile.spot_asset == "shares"
    return profile.model_copy(
        update={"spot_asset": "coins", "fee_currency": "received"} if is_of_shares else {}
    )


class ExchangeCore:
    def __init__(
        self, tape: Tape, stack: VenueStack, instruments: Iterable[Instrument], shift_ns: int = 0
    ) -> None:
        instruments = list(instruments)
        self.cursor, self.listings = Cursor(tape, shift_ns), list_symbols(instruments)
        funding = tape.funding.copy()
        funding["ts_ns"] += self.cursor.shift_ns
        self.profile = served_profile(stack.profile)
        self.is_spot = self.profile.market == "spot"
        self._simulator = stack._simulator
        self._simulator.list_instruments(instruments)
        self._simulator.revise(has_book=True, profile=self.profile)
        self._simulator.adopt_funding(funding)
        self._simulator.reset()
        self.ledger = ExchangeLedger(self._simulator, self.listings.values())
        self.listeners: list[MarketListener] = []
        self.now_ns = max(self.cursor.first_ns - SECOND_NS, 0)  # the public's clock: the venue's may be ahead
        self.rows_released = 0
        self._by_id = {listing.symbol_id: listing for listing in self.listings.values()}
        self._mark_seconds: dict[int, int] = {}
        self._advance(self.now_ns)

    @property
    def venue(self) -> Venue:
        return self._simulator.venue

    @property
    def has_position(self) -> bool:
        return any(market.position.qty for market in self.venue.markets)

    def positions(self) -> dict[str, float]:
        return {name: self.market(listing).position.qty / SCALE for name, listing in self.listings.items()}

    def balances(self) -> dict[str, float]:
        others = {FEE_ASSET: self.ledger.fee_asset_balance} if self.ledger.fee_asset_balance else {}
        if not self.is_spot:
            return {MARGIN_ASSET: self.venue.account.wallet} | others
        coins = {self.listings[name].base: qty for name, qty in self.positions().items() if qty}
        return {MARGIN_ASSET: self.venue.account.cash} | dict(Counter(coins) + Counter(others))

    def listing(self, symbol: str | None) -> Listing:
        """With no name, the first."""
        if symbol is not None and symbol not in self.listings:
            raise InputError(f"the exchange lists no {symbol!r}; it lists {', '.join(self.listings)}")
        return self.listings[symbol or next(iter(self.listings))]

    def brackets(self, listing: Listing) -> Sequence[MarginBracket]:
        blueprint = self._simulator.blueprint
        return blueprint._brackets(blueprint.instruments[listing.symbol_id])

    def market(self, listing: Listing) -> Market:
        return self._simulator.market(listing.symbol_id)

    def funding_history(self, listing: Listing) -> list[tuple[int, float]]:
        """The tape's settlements so far."""
        history = self._simulator.blueprint.funding_history.get(listing.symbol_id, ())
        return [(ts_ns, rate) for ts_ns, rate in history if ts_ns <= self.now_ns]

    def change_rules(self, listing: Listing, **rules: Any) -> None:
        instrument = replace(self._simulator.blueprint.instruments[listing.symbol_id], **rules)
        with self._keeping_margins():
            self._simulator.list_instruments([instrument])
        listing.set_rules(instrument)

    def change_funding_interval(self, hours: float) -> None:
        self.profile = self.profile.model_copy(update={"funding_interval_hours": hours})
        with self._keeping_margins():
            self._simulator.revise(profile=self.profile)

    def delist(self, listing: Listing) -> None:
        self.cancel_all(listing.name)
        self._advance(self.venue.inbound.last_due_ns)
        if not self.is_spot:  # coins stay in the account
            self.ledger.settle(listing, self.venue.now_ns)
        listing.is_delisted = True

    def release(self) -> list[Event]:
        """The tape's next trade, mark or book update; nothing at its end."""
        if self.cursor.next_ns == NEVER_NS:
            return []
        rows = self.cursor.take()
        if rows[0].ts_ns < self.now_ns:  # a scripted print has overtaken the tape
            rows = [row._replace(ts_ns=self.now_ns) for row in rows]
        self.rows_released += 1
        self._dispatch_and_announce(rows)
        return rows

    def print_trade(self, listing: Listing, price: int, qty: int, is_buy: bool) -> None:
        """A trade that is on no tape. It comes after every request in transit."""
        earliest_ns = max(self.now_ns + 1, self.venue.now_ns, self.venue.inbound.last_due_ns)
        ts_ns = -(-earliest_ns // MS_NS) * MS_NS
        self._dispatch_and_announce(
            [Event(ts_ns, listing.symbol_id, Kind.TRADE.value, int(not is_buy), price, qty, 0)]
        )

    def dispatch(self, rows: list[Event]) -> None:
        """Give rows of one time to the venue, and tell the public nothing."""
        self.now_ns, venue = rows[0].ts_ns, self.venue
        for row in rows:
            if dispatch_event(venue, row):
                self.take_reports()

    def announce(self, listing: Listing, event: Event) -> None:
        """Tell the public of a trade."""
        trade = listing.add_print(event)
        for listener in self.listeners:
            listener.on_print(listing, trade)

    def wait_until(self, ts_ns: int) -> None:
        """Let time pass on a quiet tape, though not beyond its next row."""
        self.now_ns = max(self.now_ns, min(ts_ns // MS_NS * MS_NS, self.cursor.next_ns))
        self._advance(self.now_ns)

    def handle_due_requests(self) -> None:
        """Handle the requests that arrive before the next row. It changes no later fill."""
        venue = self.venue
        while in_transit(venue.inbound):
            due_ns = venue.requests[venue.inbound.first].due_ns
            if due_ns > self.cursor.next_ns:
                break
            self._advance(due_ns)

    def place(self, order: ExchangeOrder) -> None:
        self.ledger.admit(order, self.now_ns)
        listing = self.listings[order.symbol]
        symbol_id, order.last_price = listing.symbol_id, listing.last_price
        terms = (
            order.side,
            order.price,
            order.qty,
            order.tif.value,
            order.reduce_only,
            order.type.value,
            False,
        )
        order.created_ns = order.updated_ns = self._send(Request(order.order_id, symbol_id, *terms))
        self.handle_due_requests()

    def cancel(self, order: ExchangeOrder) -> None:
        order.cancel_refusal = None
        self._send(cancel_request(order.order_id, self.listings[order.symbol].symbol_id))
        self.handle_due_requests()

    def cancel_all(
        self, symbol: str | None, which: Callable[[ExchangeOrder], object] | None = None
    ) -> list[ExchangeOrder]:
        orders = list(filter(which, self.ledger.working_in(symbol)))
        for order in orders:
            self.cancel(order)
        return orders

    def take_reports(self) -> None:
        if has_due_report(self.venue):
            self._simulator.collect_reports()
        self.ledger.take_reports()

    @contextmanager
    def _keeping_margins(self) -> Iterator[None]:
        """A client may have set others than the profile's."""
        kept = [(market.is_isolated, list(market.brackets)) for market in self.venue.markets]
        yield
        for market, (is_isolated, brackets) in zip(self.venue.markets, kept, strict=True):
            market.is_isolated = is_isolated
            for index, bracket in enumerate(brackets):
                market.brackets[index] = bracket

    def _send(self, request: Request) -> int:
        """Return its arrival time. That counts from the public's clock, as it does in the env."""
        venue = self.venue
        ahead_ns, venue.now_ns = venue.now_ns, self.now_ns
        self._simulator.send(request)
        venue.now_ns = max(ahead_ns, self.now_ns)
        self.take_reports()
        return venue.inbound.last_due_ns

    def _advance(self, ts_ns: int) -> None:
        if pass_time(self.venue, ts_ns):
            self.take_reports()

    def _dispatch_and_announce(self, rows: list[Event]) -> None:
        first = rows[0]
        self.dispatch(rows)
        listing = self._by_id.get(first.symbol_id)
        if listing is None or listing.is_delisted:
            return
        if first.kind == Kind.TRADE:
            self.announce(listing, first)
            second = first.ts_ns // SECOND_NS
            if not listing.has_marks and self._mark_seconds.get(first.symbol_id) != second:
                self._mark_seconds[first.symbol_id] = second
                self._announce_mark(listing)
        elif first.kind == Kind.MARK:
            listing.has_marks = True
            self._announce_mark(listing)
        else:
            bids, asks = listing.update_book(rows)
            for listener in self.listeners:
                listener.on_book(listing, bids, asks)

    def _announce_mark(self, listing: Listing) -> None:
        for listener in self.listeners:
            listener.on_mark(listing)
