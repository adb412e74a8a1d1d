"""What a strategy is given and what it sends, in prices and quantities rather than the engine's units."""

from dataclasses import dataclass

from tapewise.strategies.engine.calls import touch_price
from tapewise.strategies.engine.state import SymbolState
from tapewise.venue.engine.admission import meets_minimum
from tapewise.venue.engine.position import unrealized_pnl
from tapewise.venue.instruments import Instrument, step_units
from tapewise.venue.messages import (
    BUY,
    REASON_NAMES,
    SELL,
    SIDE_NAMES,
    TIF_NAMES,
    TYPE_NAMES,
    OrderType,
    Report,
    Request,
    Status,
    is_final,
    is_stop,
)
from tapewise.venue.units import SCALE

_STATUS_NAMES = {status.value: status.name.lower() for status in Status}


@dataclass(slots=True)
class Trade:
    symbol: int
    price: float
    quantity: float
    is_buy: bool  # the taker bought
    timestamp_ns: int

    @property
    def side(self) -> str:
        return "buy" if self.is_buy else "sell"


@dataclass(slots=True)
class OrderEvent:
    """A report from the venue. Funding and liquidation have order id 0."""

    order_id: int
    symbol_id: int
    status: str
    side: str | None
    fill_price: float
    fill_qty: float
    remaining_qty: float
    fee: float  # or the funding paid
    is_maker: bool
    is_final: bool
    reject_reason: str | None
    exchange_ts_ns: int


def order_event(report: Report) -> OrderEvent:
    status = _STATUS_NAMES[report.status]
    if status == "fill":
        status = "partially_filled" if report.leaves else "filled"
    price, qty = (report.price, report.qty) if report.side and report.qty else (0, 0)
    return OrderEvent(
        report.order_id,
        report.symbol_id,
        status,
        SIDE_NAMES[report.side],
        price / SCALE,
        qty / SCALE,
        report.leaves / SCALE,
        report.paid,
        report.is_maker,
        is_final(report),
        REASON_NAMES[report.reason],
        report.ts_ns,
    )


class Signal:
    """An order or a cancel, on its way to a broker."""

    __slots__ = ("_request",)

    def __init__(self, request: Request) -> None:
        self._request = request

    @property
    def order_id(self) -> int:
        return self._request.order_id

    @property
    def symbol(self) -> int:
        return self._request.symbol_id

    @property
    def order_type(self) -> str:
        """`market`, `limit`, `stop` or `cancel`."""
        return TYPE_NAMES[self._request.type]

    @property
    def side(self) -> str | None:
        return SIDE_NAMES[self._request.side]

    @property
    def price(self) -> float:
        """0 unless it is a limit order."""
        return 0.0 if is_stop(self._request.type) else self._request.price / SCALE

    @property
    def trigger_price(self) -> float:
        """0 unless it is a stop."""
        return self._request.price / SCALE if is_stop(self._request.type) else 0.0

    @property
    def trigger(self) -> str | None:
        """The price that a stop watches: `last` or `mark`."""
        return {OrderType.STOP.value: "last", OrderType.STOP_ON_MARK.value: "mark"}.get(self._request.type)

    @property
    def quantity(self) -> float:
        return self._request.qty / SCALE

    @property
    def tif(self) -> str:
        return TIF_NAMES[self._request.tif]

    @property
    def reduce_only(self) -> bool:
        return self._request.reduce_only

    def __repr__(self) -> str:
        terms = f" {self.side} {self.quantity}" if self.side else ""
        limit = (
            f" at {self.price} {self.tif}" if self.price else f" at {self.trigger_price}" * bool(self.trigger)
        )
        return f"<Signal {self.order_id}: {self.order_type}{terms}{limit}, symbol {self.symbol}>"


class SymbolContext:
    """One symbol as it stands now. The position is the strategy's own, from its reports."""

    def __init__(self, symbol: SymbolState, instrument: Instrument) -> None:
        self.symbol_id, self.symbol = instrument.symbol_id, instrument.name
        self.tick_size, self.lot_size = instrument.tick_size, instrument.lot_size
        self.min_notional, self.can_short = instrument.min_notional, not symbol.rules.is_spot
        self._position, self._data, self._prints = symbol.position, symbol.data, symbol.data.prints

    @property
    def position(self) -> float:
        return self._position.qty / SCALE

    @property
    def tradable_position(self) -> float:
        """On spot, without the dust: what is below a lot, or worth less than the smallest order."""
        if self.can_short:
            return self._position.qty / SCALE
        qty = self._position.qty - self._position.qty % step_units(self.lot_size, "lot_size")
        return qty / SCALE * meets_minimum(self._prints.last_price, qty, self.min_notional or 0.0)

    @property
    def entry_price(self) -> float:
        return self._position.entry_price

    @property
    def unrealized_pnl(self) -> float:
        return unrealized_pnl(self._position, self._prints.last_price)

    @property
    def last_trade_price(self) -> float:
        return self._prints.last_price / SCALE

    @property
    def best_bid(self) -> float:
        """From the book; without one, estimated from the trades. 0 if nothing shows it."""
        return touch_price(self._data, SELL) / SCALE

    @property
    def best_ask(self) -> float:
        return touch_price(self._data, BUY) / SCALE

    @property
    def mid_price(self) -> float:
        bid, ask = self.best_bid, self.best_ask
        return (bid + ask) / 2 if bid and ask else self.last_trade_price

    def is_flat(self) -> bool:
        return self._position.qty == 0

    def is_long(self) -> bool:
        return self._position.qty > 0

    def is_short(self) -> bool:
        return self._position.qty < 0
