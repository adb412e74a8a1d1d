"""Orders, fills and balances in Binance spot's words."""

from collections import Counter

from tapewise.replay.exchange.binance.shapes import status
from tapewise.replay.exchange.core import ExchangeCore
from tapewise.replay.exchange.listing import MARGIN_ASSET
from tapewise.replay.exchange.records import ExchangeOrder, Fill
from tapewise.replay.exchange.wire import Json, Refusal, decimal, ms
from tapewise.replay.source import UNITS
from tapewise.venue.messages import BUY, Reason, Tif

_LACK = -2010, "Account has insufficient balance for requested action."
_REFUSALS = {
    Reason.TOO_MANY_ORDERS: (-1013, "Filter failure: MAX_NUM_ORDERS"),
    Reason.TICK_SIZE: (-1013, "Filter failure: PRICE_FILTER"),
    Reason.LOT_SIZE: (-1013, "Filter failure: LOT_SIZE"),
    Reason.MIN_NOTIONAL: (-1013, "Filter failure: NOTIONAL"),
    Reason.DUPLICATE_ORDER_ID: (-2010, "Duplicate order sent."),
    Reason.INSUFFICIENT_CASH: _LACK,
    Reason.INSUFFICIENT_SHARES: _LACK,
    Reason.WOULD_TRIGGER: (-2010, "Stop price would trigger immediately."),
    Reason.POST_ONLY_WOULD_CROSS: (-2010, "Order would immediately match and take."),
    Reason.UNKNOWN_ORDER: (-2011, "Unknown order sent."),
    Reason.OUTAGE: (-1008, "Server is currently overloaded with other requests."),
    Reason.RATE_LIMIT: (-1015, "Too many new orders."),
}
_STATUSES = {Reason.OUTAGE: 503, Reason.RATE_LIMIT: 429}


def refusal_for(reason: Reason) -> Refusal:
    return Refusal(*_REFUSALS[reason], _STATUSES.get(reason))


def amount(units: float) -> str:
    return decimal(round(units), 8)


def order_row(order: ExchangeOrder) -> Json:
    """What a query shows."""
    times = {
        "time": ms(order.created_ns),
        "updateTime": ms(order.updated_ns),
        "isWorking": not order.is_waiting,
    }
    return (
        _terms(order)
        | {"stopPrice": amount(order.price - order.limit_price), "icebergQty": amount(0)}
        | times
    )


def order_reply(order: ExchangeOrder) -> Json:
    stop = {"stopPrice": amount(order.price)} if order.stop_type else {}
    return _terms(order) | stop | {"transactTime": ms(order.updated_ns)}


def cancel_reply(order: ExchangeOrder) -> Json:
    """A cancel has a client id of its own."""
    return order_reply(order) | {"origClientOrderId": _client_id(order), "clientOrderId": _cancel_id(order)}


def reply_fill(fill: Fill) -> Json:
    terms = {"price": amount(fill.price), "qty": amount(fill.qty), "tradeId": fill.fill_id}
    return terms | {"commission": amount(fill.fee * UNITS), "commissionAsset": fill.fee_asset}


def user_trade(fill: Fill) -> Json:
    row = reply_fill(fill)
    ids = {"symbol": fill.symbol, "id": row.pop("tradeId"), "orderId": fill.order.order_id, "orderListId": -1}
    flags = {"isBuyer": fill.side == BUY, "isMaker": fill.is_maker, "isBestMatch": True}
    return ids | row | {"quoteQty": amount(fill.value * UNITS), "time": ms(fill.ts_ns)} | flags


def execution_report(order: ExchangeOrder, fill: Fill | None) -> Json:
    row, is_canceled = order_row(order), order.state == "canceled"
    return {
        "e": "executionReport",
        "E": row["updateTime"],
        "s": order.symbol,
        "c": _cancel_id(order) if is_canceled else row["clientOrderId"],
        "S": row["side"],
        "o": row["type"],
        "f": row["timeInForce"],
        "q": row["origQty"],
        "p": row["price"],
        "P": row["stopPrice"],
        "F": amount(0),
        "g": -1,
        "C": row["clientOrderId"] if is_canceled else "",
        "x": "TRADE" if fill else row["status"],
        "X": row["status"],
        "r": "NONE",
        "i": order.order_id,
        "l": amount(fill.qty if fill else 0),
        "z": row["executedQty"],
        "L": amount(fill.price if fill else 0),
        "n": amount(fill.fee * UNITS) if fill else "0",
        "N": fill.fee_asset if fill else None,
        "T": row["updateTime"],
        "t": fill.fill_id if fill else -1,
        "I": fill.fill_id if fill else order.order_id,
        "w": order.state == "open" and not order.is_market,
        "m": bool(fill and fill.is_maker),
        "M": bool(fill),
        "O": row["time"],
        "Z": row["cummulativeQuoteQty"],
        "Y": amount(fill.value * UNITS if fill else 0),
        "Q": amount(0),
        "W": row["workingTime"],
        "V": "NONE",
    }


def balances(core: ExchangeCore) -> list[tuple[str, str, str]]:
    """Each asset, with what is free of it and what orders have locked."""
    locked = Counter[str]()
    for order in core.ledger.working.values():
        if order.side == BUY:
            locked[MARGIN_ASSET] += round(order.price * order.leaves / UNITS)
        else:
            locked[core.listings[order.symbol].base] += order.leaves
    held = (
        dict.fromkeys((MARGIN_ASSET, *(each.base for each in core.listings.values())), 0.0) | core.balances()
    )
    totals = {asset: round(total * UNITS) for asset, total in held.items()}
    return [
        (a, amount(max(total - locked[a], 0)), amount(min(locked[a], total))) for a, total in totals.items()
    ]


def _terms(order: ExchangeOrder) -> Json:
    kind = "LIMIT_MAKER" if order.tif == Tif.POST_ONLY else "LIMIT" if order.limit_price else "MARKET"
    return {
        "symbol": order.symbol,
        "orderId": order.order_id,
        "orderListId": -1,
        "clientOrderId": _client_id(order),
        "price": amount(order.limit_price),
        "origQty": amount(order.qty),
        "executedQty": amount(order.filled),
        "origQuoteOrderQty": amount(0),
        "cummulativeQuoteQty": amount(order.filled_value * UNITS),
        "status": status(order),
        "timeInForce": "IOC" if order.tif == Tif.IOC else "GTC",
        "type": "STOP_LOSS" if order.stop_type else kind,
        "side": "BUY" if order.side == BUY else "SELL",
        "workingTime": -1 if order.is_waiting else ms(order.created_ns),
        "selfTradePreventionMode": "NONE",
    }


def _client_id(order: ExchangeOrder) -> str:
    return order.client_id or f"auto{order.order_id}"


def _cancel_id(order: ExchangeOrder) -> str:
    return f"cancel{order.order_id}"
