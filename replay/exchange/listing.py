"""One listed symbol: its rules, and what the public has seen of it."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

from tapewise.replay.exchange.candles import Candle, Candles
from tapewise.replay.exchange.wire import decimal
from tapewise.replay.importing.symbols import identity
from tapewise.venue.errors import InputError
from tapewise.venue.events import Kind
from tapewise.venue.instruments import Instrument, step_units
from tapewise.venue.messages import Event
from tapewise.venue.units import MAX_AMOUNT, SCALE

MARGIN_ASSET = "USDT"
MAX_PRINTS = 100_000
Levels: TypeAlias = list[tuple[int, int]]


class Print(NamedTuple):
    trade_id: int  # consecutive for each symbol
    ts_ns: int
    price: int
    qty: int
    is_buy: bool


class Listing:
    def __init__(self, instrument: Instrument, base: str) -> None:
        self.symbol_id, self.base, self.name = instrument.symbol_id, base, base + MARGIN_ASSET
        self.set_rules(instrument)
        self.max_market_qty = round(MAX_AMOUNT * SCALE)
        self.is_delisted = False
        self.is_forgotten = False  # delisted, and no query knows its name
        self.prints: deque[Print] = deque(maxlen=MAX_PRINTS)
        self.candles = Candles()
        self.has_marks = False  # else the last trade stands in
        self.book_version = 1
        self.book_ts_ns = 0
        self._sides: tuple[dict[int, int], dict[int, int]] = ({}, {})

    @property
    def last_price(self) -> int:
        return next((each.price for each in reversed(self.prints) if each.price), 0)

    def set_rules(self, instrument: Instrument) -> None:
        self.tick = step_units(instrument.tick_size, "tick_size")
        self.lot = step_units(instrument.lot_size, "lot_size")
        self.min_notional = instrument.min_notional or 0.0
        self.price_places = len(decimal(self.tick).partition(".")[2])
        self.qty_places = len(decimal(self.lot).partition(".")[2])

    def price_text(self, price: int) -> str:
        """Market data has the tick's decimals, as on the venues: clients read its precision off the text."""
        return decimal(price, self.price_places) if price else "0"

    def qty_text(self, qty: int) -> str:
        return decimal(qty, self.qty_places) if qty else "0"

    def levels_text(self, levels: Levels) -> list[list[str]]:
        return [[self.price_text(price), self.qty_text(qty)] for price, qty in levels]

    def candle_text(self, candle: Candle) -> list[str]:
        """The open, high, low, close and volume."""
        return [*map(self.price_text, candle[1:5]), self.qty_text(candle.volume)]

    def touch_text(self) -> list[str]:
        """The bid, its size, the ask and its size. Even a zero has its decimals, to match the other side."""
        (bid, ask), places = self.touch(), (self.price_places, self.qty_places)
        return list(map(decimal, bid + ask, places * 2))

    def add_print(self, event: Event) -> Print:
        trade_id = self.prints[-1].trade_id + 1 if self.prints else 1
        self.prints.append(Print(trade_id, event.ts_ns, event.price, event.qty, event.side == 0))
        self.candles.add(event.ts_ns, event.price, event.qty, event.side)
        return self.prints[-1]

    def latest_prints(self, most: int) -> list[Print]:
        """Oldest first."""
        return list(islice(reversed(self.prints), most))[::-1]

    def update_book(self, rows: Sequence[Event]) -> tuple[Levels, Levels]:
        """Return the bids and asks that the update sets. A snapshot sets those that it leaves out to zero."""
        changes: tuple[dict[int, int], dict[int, int]] = ({}, {})
        for row in rows:
            if row.kind == Kind.CLEAR:
                changes = dict.fromkeys(self._sides[0], 0), dict.fromkeys(self._sides[1], 0)
            else:
                changes[row.side][row.price] = row.qty
        for side, changed in zip(self._sides, changes, strict=True):
            for price, qty in changed.items():
                if qty:
                    side[price] = qty
                else:
                    side.pop(price, None)
        self.book_version += 1
        self.book_ts_ns = rows[0].ts_ns
        return list(changes[0].items()), list(changes[1].items())

    def top(self, depth: int) -> tuple[Levels, Levels]:
        """The best bids and asks, best first."""
        bids, asks = self._sides
        best_bids, best_asks = sorted(bids, reverse=True)[:depth], sorted(asks)[:depth]
        return [(price, bids[price]) for price in best_bids], [(price, asks[price]) for price in best_asks]

    def touch(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The best bid and ask. Without a book, the last price with no size."""
        bids, asks = self.top(1)
        return bids[0] if bids else (self.last_price, 0), asks[0] if asks else (self.last_price, 0)


def list_symbols(instruments: Iterable[Instrument]) -> dict[str, Listing]:
    """By name. The account holds USDT, so every symbol is listed as a USDT perpetual."""
    instruments = list(instruments)
    listings: dict[str, Listing] = {}
    for instrument in instruments:
        name = re.sub(r"[^A-Z0-9]", "", identity(instrument.name or ""))
        base = re.sub(r"(USD[TC]?)?(PERPETUAL|PERP|SWAP)?$", "", name)
        if not base or base.isdigit():
            base = "BTC" if len(instruments) == 1 else f"COIN{instrument.symbol_id}"
        listing = Listing(instrument, base)
        if listing.name in listings:
            raise InputError(
                f"two of the tape's symbols would be listed as {listing.name}: "
                "keep one with `tapewise tape slice --symbol`"
            )
        listings[listing.name] = listing
    return listings
