"""Orders, stops, fills and bills in OKX's words."""

from tapewise.replay.exchange.listing import MARGIN_ASSET
from tapewise.replay.exchange.okx.gateway import order_refusal
from tapewise.replay.exchange.okx.swaps import Swap
from tapewise.replay.exchange.records import ExchangeOrder, Fill, Income
from tapewise.replay.exchange.wire import Json, Refusal, decimal, money, ms
from tapewise.venue.messages import BUY, OrderType, Reason, Tif

TIFS = {"limit": Tif.GTC, "ioc": Tif.IOC, "post_only": Tif.POST_ONLY}
TRIGGERS = {"last": OrderType.STOP, "mark": OrderType.STOP_ON_MARK}
# A stop and the order that it triggers have ids of their own. They are this far apart.
STOP_ID_OFFSET = 10**18
# For each kind of income: its bill's type, and its event on the stream. Rebates come by transfer.
INCOME_NAMES = {"special_funding": ("8", "funding_fee"), "insurance": ("10", "claw_back")}
TRANSFER_NAMES = "1", "transferred"
_TIF_NAMES = {tif: name for name, tif in TIFS.items()}
_CANCEL_SOURCES = {
    Reason.NONE: "1",
    Reason.LIQUIDATION: "3",
    Reason.NO_LIQUIDITY: "14",
    Reason.REDUCE_ONLY: "22",
    Reason.POST_ONLY_WOULD_CROSS: "31",
}
_REFUSALS = {
    Reason.OUTAGE: (50013, "Systems are busy. Please try again later."),
    Reason.RATE_LIMIT: (50011, "Too Many Requests"),
    Reason.TOO_MANY_ORDERS: (51025, "Order count exceeds the limit."),
    Reason.DUPLICATE_ORDER_ID: (51016, "Duplicated clOrdId."),
    Reason.UNKNOWN_ORDER: (51400, "The order has been filled, canceled or does not exist."),
    Reason.TICK_SIZE: (51000, "Parameter px error"),
    Reason.LOT_SIZE: (51121, "Order quantity must be a multiple of the lot size."),
    Reason.MIN_NOTIONAL: (51020, "Your order should meet or exceed the minimum order amount."),
    Reason.REDUCE_ONLY: (51169, "You don't have any positions in this direction to reduce or close."),
    Reason.INSUFFICIENT_MARGIN: (51008, "Order failed. Insufficient USDT margin in account."),
}


def refusal_for(reason: Reason, order: ExchangeOrder | None = None) -> Refusal:
    if order and reason == Reason.WOULD_TRIGGER:
        code = (51278 if order.stop_type == OrderType.STOP else 51302) + 2 * (order.side != BUY)
        return order_refusal(
            code, f"SL trigger price cannot be {'lower' if order.side == BUY else 'higher'}."
        )
    return order_refusal(*_REFUSALS.get(reason, (51006, "The order could not be placed.")))


def is_order(order: ExchangeOrder) -> bool:
    """A stop makes one only if it triggers and has something to trade."""
    return not order.stop_type or order.filled > 0


def receipt(order: ExchangeOrder) -> Json:
    ids = _stop_ids(order) if order.stop_type else {"ordId": str(order.order_id), "clOrdId": order.client_id}
    return ids | {"tag": order.tag, "ts": str(ms(order.updated_ns)), "sCode": "0", "sMsg": ""}


def order_row(order: ExchangeOrder, swap: Swap, fill: Fill | None = None) -> Json:
    """With a fill, as the stream has it."""
    state = "partially_filled" if order.filled else "live"
    state = state if not order.is_done else "filled" if order.state == "filled" else "canceled"
    is_forced = order.is_foreign and not order.client_id
    return _terms(order, swap) | {
        "ordId": str(order.order_id),
        "clOrdId": _client_id(order),
        **(_stop_ids(order) if order.stop_type else {"algoId": "", "algoClOrdId": ""}),
        "ordType": "market" if order.is_market else _TIF_NAMES[order.tif],
        "px": "" if order.is_market else decimal(order.price),
        "state": state,
        "category": ("delivery" if order.is_settlement else "full_liquidation") if is_forced else "normal",
        "cancelSource": _CANCEL_SOURCES.get(order.reason, "0") if state == "canceled" else "",
        "accFillSz": swap.size(order.filled),
        "avgPx": money(order.average_price) if order.filled else "",
        "fee": money(-order.fees),
        "feeCcy": MARGIN_ASSET,
        "tradeId": str(fill.fill_id) if fill else "",
        "fillPx": decimal(fill.price) if fill else "",
        "fillSz": swap.size(fill.qty if fill else 0),
        "fillTime": str(ms(fill.ts_ns)) if fill else "",
        "fillFee": money(-fill.fee - fill.tax if fill else 0),
        "fillFeeCcy": fill.fee_asset if fill else "",
        "execType": ("M" if fill.is_maker else "T") if fill else "",
    }


def stop_state(order: ExchangeOrder) -> str:
    if order.filled or not order.is_done:
        return "effective" if order.filled else "live"
    return "canceled" if order.state == "canceled" else "order_failed"


def stop_row(order: ExchangeOrder, swap: Swap) -> Json:
    child_ids = [str(order.order_id)] * is_order(order)
    return _terms(order, swap) | {
        **_stop_ids(order),
        "clOrdId": "",
        "ordType": "conditional",
        "state": stop_state(order),
        "slTriggerPx": decimal(order.price),
        "slTriggerPxType": "last" if order.stop_type == OrderType.STOP else "mark",
        "slOrdPx": "-1",
        "tpTriggerPx": "",
        "ordId": "".join(child_ids),
        "ordIdList": child_ids,
        "actualSz": swap.size(order.filled),
        "failCode": str(refusal_for(order.reason, order).code) if stop_state(order) == "order_failed" else "",
    }


def fill_row(fill: Fill, swap: Swap) -> Json:
    """A forced fill has an id below zero, unlike on the stream."""
    is_forced = fill.kind == "liquidation"
    return swap.head | {
        "billId": str(fill.fill_id),
        "tradeId": str(-fill.fill_id if is_forced else fill.fill_id),
        "ordId": str(fill.order.order_id),
        "clOrdId": _client_id(fill.order),
        "tag": fill.order.tag,
        "subType": str((105 if is_forced else 1) + (fill.side != BUY) * (-1 if is_forced else 1)),
        "side": "buy" if fill.side == BUY else "sell",
        "posSide": "net",
        "fillPx": decimal(fill.price),
        "fillSz": swap.size(fill.qty),
        "fillPnl": money(fill.realized),
        "execType": "" if is_forced else "M" if fill.is_maker else "T",
        "fee": money(-fill.fee - fill.tax),
        "feeCcy": fill.fee_asset,
        **dict.fromkeys(("ts", "fillTime"), str(ms(fill.ts_ns))),
    }


def bill_row(entry: Fill | Income, swap: Swap | None) -> Json:
    if isinstance(entry, Income):
        number, change, fee = entry.income_id, entry.amount, 0.0
        kind = INCOME_NAMES.get(entry.kind, TRANSFER_NAMES)[0]
    else:
        number, fee = entry.fill_id, entry.fee * (entry.fee_asset == MARGIN_ASSET) + entry.tax
        change, kind = entry.realized - fee, {"trade": "2", "liquidation": "5", "funding": "8"}[entry.kind]
    fee *= kind != "8"
    return (swap.head if swap else {"instType": "", "instId": ""}) | {
        "billId": str(number),
        "type": kind,
        "subType": str(173 + (change > 0)) if kind == "8" else "",
        "ccy": MARGIN_ASSET,
        "bal": money(entry.wallet),
        "balChg": money(change),
        "posBalChg": "0",
        "pnl": money(change + fee),
        "fee": money(-fee),
        "ts": str(ms(entry.ts_ns)),
    }


def _terms(order: ExchangeOrder, swap: Swap) -> Json:
    return swap.head | {
        "side": "buy" if order.side == BUY else "sell",
        "posSide": "net",
        "tdMode": "isolated" if order.is_isolated else "cross",
        "sz": swap.size(order.qty),
        "reduceOnly": str(order.reduce_only).lower(),
        "tag": order.tag,
        "cTime": str(ms(order.created_ns)),
        "uTime": str(ms(order.updated_ns)),
    }


def _stop_ids(order: ExchangeOrder) -> Json:
    return {"algoId": str(order.order_id + STOP_ID_OFFSET), "algoClOrdId": order.client_id}


def _client_id(order: ExchangeOrder) -> str:
    return f"O{order.order_id}" if order.stop_type else order.client_id
