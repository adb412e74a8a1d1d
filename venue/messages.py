"""What passes between a trader and a venue. Amounts are in units of 1e-8, and money is in currency."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from tapewise.venue.compiler import kernel
from tapewise.venue.errors import InputError
from tapewise.venue.events import IN_CANDLE, Events, Kind
from tapewise.venue.units import (
    MAX_AMOUNT,
    MAX_TIME_NS,
    SCALE,
    positive_units,
    time_ns,
    to_units,
    whole_number,
)

BUY = 1
SELL = -1
NO_PRICE = 0  # of a market order
MAX_SYMBOL_ID = 2**32 - 1


class OrderType(IntEnum):
    CANCEL = 0  # no order, but the request to end one
    MARKET = 1
    LIMIT = 2
    STOP = 3  # it becomes a market order when a trade reaches its price
    STOP_ON_MARK = 4  # or when the mark does


class Tif(IntEnum):
    GTC = 0
    IOC = 1
    POST_ONLY = 2


class Status(IntEnum):
    ACCEPTED = 1
    FILL = 2  # final when nothing is left
    CANCELED = 3
    EXPIRED = 4
    REJECTED = 5
    CANCEL_REJECTED = 6
    FUNDING = 7
    LIQUIDATION = 8  # a fill that the venue made, of no order


class Reason(IntEnum):
    NONE = 0
    OUTAGE = 1
    RATE_LIMIT = 2
    TOO_MANY_ORDERS = 3
    DUPLICATE_ORDER_ID = 4
    UNKNOWN_ORDER = 5
    TICK_SIZE = 6
    LOT_SIZE = 7
    MIN_NOTIONAL = 8
    REDUCE_ONLY = 9
    INSUFFICIENT_MARGIN = 10
    POST_ONLY_WOULD_CROSS = 11
    NO_LIQUIDITY = 12
    LIQUIDATION = 13
    UNKNOWN_SYMBOL = 14
    # From a real exchange.
    VENUE_REFUSED = 15
    NEVER_ARRIVED = 16
    # From the risk checks.
    MAX_ORDER_NOTIONAL = 17
    MAX_POSITION = 18
    MAX_NOTIONAL = 19
    MAX_ORDERS_PER_MINUTE = 20
    MAX_PRICE_DISTANCE = 21
    STALE_DATA = 22
    ONLY_REDUCING = 23
    IN_DOUBT = 24
    HALTED = 25
    # From an operator.
    PAUSED = 26
    # From the spot venue.
    INSUFFICIENT_CASH = 27
    INSUFFICIENT_SHARES = 28
    # Of a stop whose price has been reached already.
    WOULD_TRIGGER = 29


class Event(NamedTuple):
    """One row of `events.EVENT`, less what the engine does not need."""

    ts_ns: int
    symbol_id: int
    kind: int
    side: int
    price: int
    qty: int
    more: int  # of its book update, or of its candle


class Request(NamedTuple):
    """An order, or the cancel of one. A stop's price is its trigger."""

    order_id: int
    symbol_id: int
    side: int
    price: int
    qty: int
    tif: int
    reduce_only: bool
    type: int
    is_protective: bool  # it is no strategy's, but keeps to `stop_loss_pct`


class Report(NamedTuple):
    status: int
    ts_ns: int
    order_id: int
    symbol_id: int
    side: int
    price: int
    qty: int  # what the position moves by: after any fee that is taken in the coin
    leaves: int
    is_maker: bool
    reason: int
    paid: float  # a fill's fee, or funding
    wallet: float


@kernel
def event_at(events: Events, index: int) -> Event:
    row = events[index]
    symbol_id, kind = np.int64(row["symbol_id"]), np.int64(row["kind"])
    side, more = np.int64(row["side"]), np.int64(row["more"]) | np.int64(row["instrument"] == IN_CANDLE)
    return Event(row["ts_ns"], int(symbol_id), int(kind), int(side), row["price"], row["qty"], int(more))


def event_fields(events: Events) -> Iterator[Any]:
    """What `event_at` gives for each, as plain tuples."""
    more = events["more"] | (events["instrument"] == IN_CANDLE)
    return zip(*(events[name].tolist() for name in Event._fields[:-1]), more.tolist(), strict=True)


@kernel
def is_price(event: Event) -> bool:
    """A trade or a mark."""
    return event.kind == Kind.TRADE or (event.kind == Kind.MARK and not event.more)


@kernel
def side_of(event: Event) -> int:
    """BUY for a taker buy or a bid."""
    return BUY if event.side == 0 else SELL


@kernel
def cancel_request(order_id: int, symbol_id: int) -> Request:
    return Request(order_id, symbol_id, 0, NO_PRICE, 0, 0, False, _CANCEL, False)


@kernel
def new_order(
    order_id: int, symbol_id: int, side: int, price: int, qty: int, tif: int, reduce_only: bool
) -> Request:
    """A limit order or, with NO_PRICE, a market order."""
    kind = _MARKET if price == NO_PRICE else _LIMIT
    return Request(order_id, symbol_id, side, price, qty, tif, reduce_only, kind, False)


@kernel
def is_cancel(request: Request) -> bool:
    return request.type == _CANCEL


@kernel
def is_stop(order_type: int) -> bool:
    return order_type >= _STOP


@kernel
def can_rest(order_type: int, tif: int) -> bool:
    return order_type != _MARKET and tif != _IOC


def is_stop_loss(order: Request) -> bool:
    """It can only cut a loss, so no limit counts it, and no pause, halt or shutdown ends it."""
    return order.is_protective or (order.reduce_only and order.type >= _STOP)


@kernel
def is_fill(report: Report) -> bool:
    return report.qty > 0 and (report.status == _FILL or report.status == _LIQUIDATION)


@kernel
def is_final(report: Report) -> bool:
    status = report.status
    return report.leaves == 0 if status == _FILL else _CANCELED <= status <= _REJECTED


def trade_event(symbol_id: int, price: float, qty: float, is_buy: bool, ts_ns: int) -> Event:
    """A caller's trade, checked."""
    try:
        price, qty, ts_ns = float(price), float(qty), int(ts_ns)
        is_valid = _UNIT <= price <= MAX_AMOUNT and 0 <= qty <= MAX_AMOUNT and 0 <= ts_ns < MAX_TIME_NS
    except (TypeError, ValueError, OverflowError):
        is_valid = False
    if not is_valid:
        raise InputError(
            "a trade needs a finite price above 0, a quantity of 0 or more and a time in nanoseconds; "
            f"got price {price}, quantity {qty} and time {ts_ns}"
        )
    fields = ts_ns, symbol_id, _TRADE, 0 if is_buy else 1, round(price * SCALE), round(qty * SCALE), 0
    return tuple.__new__(Event, fields)


def snapshot_events(symbol_id: int, bids: Any, asks: Any, ts_ns: int) -> list[Event]:
    """A caller's book of (price, quantity) pairs, checked."""
    ts_ns = time_ns(ts_ns)
    events = [Event(ts_ns, symbol_id, Kind.CLEAR, 0, 0, 0, 1)]
    for side, levels in enumerate((bids, asks)):
        events += (Event(ts_ns, symbol_id, Kind.LEVEL, side, *level, 1) for level in _level_units(levels))
    events[-1] = events[-1]._replace(more=0)
    return events


def _level_units(levels: Any) -> list[tuple[int, int]]:
    try:
        pairs = [(price, qty) for price, qty in levels]
    except (TypeError, ValueError):
        raise InputError("each side of a book must be a list of (price, quantity) pairs") from None
    units = [(positive_units(p, "a level's price"), to_units(q, "a level's quantity")) for p, q in pairs]
    if any(qty < 0 for _, qty in units):
        raise InputError("a level's quantity must be 0 or more")
    return units


def checked_order_id(order_id: object) -> int:
    return whole_number(order_id, "an order id", 0, 2**63 - 1)


def order_request(
    order_id: int, symbol_id: int, side: str, price: float | None, qty: float, tif: str, reduce_only: bool
) -> Request:
    """A caller's order, checked. With no price it is a market order."""
    sign = _SIDES.get(str(side).lower())
    if sign is None:
        raise InputError(f"side must be 'buy' or 'sell', not {side!r}")
    tif_code = _TIFS.get(str(tif).lower().replace("-", "_"))
    if tif_code is None:
        raise InputError(f"tif must be 'gtc', 'ioc' or 'post_only', not {tif!r}")
    if price is None:
        units, tif_code = NO_PRICE, Tif.GTC
    else:
        units = positive_units(price, "a limit price")
    quantity = positive_units(qty, "an order's quantity")
    return new_order(
        checked_order_id(order_id), symbol_id, sign, units, quantity, tif_code, bool(reduce_only)
    )


def stop_request(
    order_id: int, symbol_id: int, side: str, price: float, qty: float, trigger: str, reduce_only: bool
) -> Request:
    """A caller's stop, checked."""
    if (kind := _TRIGGERS.get(str(trigger).lower())) is None:
        raise InputError(f"trigger must be 'last' or 'mark', not {trigger!r}")
    order = order_request(order_id, symbol_id, side, None, qty, "gtc", reduce_only)
    return order._replace(price=positive_units(price, "a trigger price"), type=kind)


def fill_dict(report: Report) -> dict[str, Any]:
    return {
        "order_id": report.order_id,
        "symbol": report.symbol_id,
        "side": SIDE_NAMES[report.side],
        "price": report.price / SCALE,
        "quantity": report.qty / SCALE,
        "fee": report.paid,
        "is_maker": bool(report.is_maker),
        "timestamp_ns": report.ts_ns,
    }


# Python takes longer to look up an enum's member than these rules take to run.
_TRADE, _FILL, _LIQUIDATION = Kind.TRADE.value, Status.FILL.value, Status.LIQUIDATION.value
_CANCELED, _REJECTED = Status.CANCELED.value, Status.REJECTED.value
_CANCEL, _MARKET, _LIMIT, _STOP, _STOP_ON_MARK = (kind.value for kind in OrderType)
_IOC, _TRIGGERS = Tif.IOC.value, {"last": _STOP, "mark": _STOP_ON_MARK}
_UNIT = 1 / SCALE
TYPE_NAMES = "cancel", "market", "limit", "stop", "stop"
SIDE_NAMES = {BUY: "buy", SELL: "sell", 0: None}
TIF_NAMES = tuple(tif.name.lower() for tif in Tif)
_SIDES, _TIFS = {"buy": BUY, "sell": SELL}, {tif.name.lower(): tif for tif in Tif}
REASON_NAMES = tuple(reason.name.lower() if reason else None for reason in Reason)
