"""Orders and fills in Bybit's words. A query and a stream use the same rows."""

from tapewise.replay.exchange.ledger import FEE_ASSET, FEE_ASSET_PRICE
from tapewise.replay.exchange.listing import MARGIN_ASSET
from tapewise.replay.exchange.records import ExchangeOrder, Fill, Income
from tapewise.replay.exchange.wire import Json, Refusal, decimal, money, ms, to_json
from tapewise.venue.messages import BUY, OrderType, Reason, Tif

TIFS = {"GTC": Tif.GTC, "IOC": Tif.IOC, "PostOnly": Tif.POST_ONLY}
TRIGGERS = {"LastPrice": OrderType.STOP, "MarkPrice": OrderType.STOP_ON_MARK}
_EXECUTION_TYPES = {"trade": "Trade", "liquidation": "BustTrade", "funding": "Funding"}
_LOG_TYPES = {"trade": "TRADE", "liquidation": "LIQUIDATION", "funding": "SETTLEMENT"}
_INCOME_TYPES = {
    "referral": "FEE_REFUND",
    "rebate": "FEE_REFUND",
    "special_funding": "DIVIDEND_SETTLEMENT",
    "insurance": "INTEREST",
}
_TIF_NAMES = {tif: name for name, tif in TIFS.items()}
_SCRAMBLER = 0x9E3779B97F4A7C15F39CC0605CEDC835
_REFUSALS = {
    Reason.OUTAGE: (10016, "Service is restarting."),
    Reason.RATE_LIMIT: (10006, "Too many visits!"),
    Reason.TOO_MANY_ORDERS: (110020, "Not allowed to have more than 500 active orders."),
    Reason.DUPLICATE_ORDER_ID: (110072, "OrderLinkedID is duplicate"),
    Reason.UNKNOWN_ORDER: (110001, "order not exists or too late to cancel"),
    Reason.TICK_SIZE: (10001, "Price invalid"),
    Reason.LOT_SIZE: (10001, "Qty invalid"),
    Reason.MIN_NOTIONAL: (110094, "Order does not meet minimum order value"),
    Reason.REDUCE_ONLY: (110017, "current position is zero, cannot fix reduce-only order qty"),
    Reason.INSUFFICIENT_MARGIN: (110007, "ab not enough for new order"),
}
_REJECT_REASONS = {
    Reason.POST_ONLY_WOULD_CROSS: "EC_PostOnlyWillTakeLiquidity",
    Reason.NO_LIQUIDITY: "EC_NoImmediateQtyToFill",
}
_CANCEL_TYPES = {
    Reason.NONE: "CancelByUser",
    Reason.REDUCE_ONLY: "CancelByReduceOnly",
    Reason.LIQUIDATION: "CancelAllBeforeLiq",
}

# The fields of what is not served: take-profits, options, spot, block trades and self-match prevention.
_PLAIN_ORDER = (
    dict.fromkeys(("triggerPrice", "triggerBy", "takeProfit", "stopLoss", "tpTriggerBy", "slTriggerBy"), "")
    | dict.fromkeys(("tpslMode", "orderIv", "placeType", "isLeverage", "blockTradeId", "smpOrderId"), "")
    | dict.fromkeys(("tpLimitPrice", "slLimitPrice"), "0")
    | {"triggerDirection": 0, "closeOnTrigger": False, "smpType": "None", "smpGroup": 0, "feeCurrency": ""}
)
_PLAIN_EXECUTION = {"isLeverage": "0"} | dict.fromkeys(
    ("tradeIv", "markIv", "indexPrice", "underlyingPrice", "blockTradeId"), ""
)


def refusal_for(reason: Reason) -> Refusal:
    return Refusal(*_REFUSALS[reason])


def uuid(number: int, series: int = 0) -> str:
    """Bybit's ids are UUIDs, in no order. An odd multiplier scrambles the numbers without a clash."""
    digits = f"{(series << 64 | number) * _SCRAMBLER % 2**128:032x}"
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


def order_number(text: str) -> int:
    """The number that `uuid` made this from; 0 if it is no UUID."""
    try:
        return int(text.replace("-", ""), 16) * pow(_SCRAMBLER, -1, 2**128) % 2**128
    except ValueError:
        return 0


def status(order: ExchangeOrder) -> str:
    """A post-only order that would cross is not refused, but cancelled."""
    if order.is_waiting and order.state != "rejected":
        return "Deactivated" if order.is_done else "Untriggered"
    if not order.is_done:
        return "PartiallyFilled" if order.filled else "New"
    if order.state == "rejected" and order.reason != Reason.POST_ONLY_WOULD_CROSS:
        return "Rejected"
    return "Filled" if order.state == "filled" else "Cancelled"


def order_row(order: ExchangeOrder) -> Json:
    state = status(order)
    return _terms(order) | {
        **_PLAIN_ORDER,
        **(_stop_terms(order) if order.stop_type else {}),
        "price": decimal(order.limit_price),
        "qty": decimal(order.qty),
        "positionIdx": 0,
        "orderStatus": state,
        "createType": "CreateByLiq" if order.is_foreign and not order.client_id else "CreateByUser",
        "cancelType": _CANCEL_TYPES.get(order.reason, "UNKNOWN")
        if state in ("Cancelled", "Deactivated")
        else "UNKNOWN",
        "rejectReason": _REJECT_REASONS.get(
            order.reason, "EC_Others" if state == "Rejected" else "EC_NoError"
        ),
        "avgPrice": money(order.average_price) if order.filled else "",
        "leavesQty": decimal(order.leaves),
        "leavesValue": money(order.leaves_value),
        "cumExecQty": decimal(order.filled),
        "cumExecValue": money(order.filled_value),
        "cumExecFee": money(order.fees),
        "timeInForce": "IOC" if order.is_market else _TIF_NAMES[order.tif],
        "reduceOnly": order.reduce_only,
        "lastPriceOnCreated": decimal(order.last_price) if order.last_price else "",
        "createdTime": str(ms(order.created_ns)),
        "updatedTime": str(ms(order.updated_ns)),
    }


def trigger_direction(order: ExchangeOrder) -> int:
    """Of a stop: 1 is rising, and 2 falling."""
    return 1 if order.side == BUY else 2


def _stop_terms(order: ExchangeOrder) -> Json:
    return {
        "triggerPrice": decimal(order.price),
        "triggerBy": "LastPrice" if order.stop_type == OrderType.STOP else "MarkPrice",
        "triggerDirection": trigger_direction(order),
        "closeOnTrigger": order.reduce_only,
    }


def execution_type(fill: Fill) -> str:
    return "Settle" if fill.order.is_settlement else _EXECUTION_TYPES[fill.kind]


def execution_row(fill: Fill, is_streamed: bool = False) -> Json:
    order, is_funding = fill.order, fill.kind == "funding"
    taxes = [{"feeCoin": MARGIN_ASSET, "feeType": "GST", "subFeeType": "IND_GST", "fee": money(fill.tax)}]
    fee_value = fill.fee * (FEE_ASSET_PRICE if fill.fee_asset == FEE_ASSET else 1)
    return _terms(order) | {
        **_PLAIN_EXECUTION,
        **({"orderType": "UNKNOWN", "stopOrderType": "UNKNOWN"} if is_funding else {}),
        "orderPrice": decimal(order.limit_price),
        "orderQty": decimal(order.qty),
        "leavesQty": decimal(fill.leaves),
        "execId": uuid(fill.fill_id, series=1),
        "execType": execution_type(fill),
        "execPrice": decimal(fill.price),
        "execQty": decimal(fill.qty),
        "execValue": money(fill.value),
        "markPrice": decimal(fill.mark),
        "closedSize": decimal(fill.closed),
        "execFee": money(fill.fee),
        "extraFees": "" if not fill.tax else taxes if is_streamed else to_json(taxes),
        "execPnl": money(fill.realized),
        "feeCurrency": fill.fee_asset,
        "feeRate": money(fee_value / fill.value),
        "execTime": str(ms(fill.ts_ns)),
        "isMaker": fill.is_maker,
        "seq": fill.fill_id,
    }


def log_row(item: Fill | Income) -> Json:
    """A row of the wallet's transaction log."""
    if isinstance(item, Income):
        kind = _INCOME_TYPES.get(item.kind, "TRANSFER_IN" if item.amount > 0 else "TRANSFER_OUT")
        row_id, change = item.income_id, item.amount
    else:
        kind = "DELIVERY" if item.order.is_settlement else _LOG_TYPES[item.kind]
        fee = item.fee if item.fee_asset == MARGIN_ASSET else 0.0
        row_id, change = item.fill_id, item.realized - fee - item.tax
    return {
        "id": str(row_id),
        "type": kind,
        "symbol": item.symbol,
        "category": "linear" if item.symbol else "",
        "currency": MARGIN_ASSET,
        "change": money(change),
        "cashBalance": money(item.wallet),
        "transactionTime": str(ms(item.ts_ns)),
    }


def _terms(order: ExchangeOrder) -> Json:
    return {
        "category": "linear",
        "symbol": order.symbol,
        "orderId": uuid(order.order_id),
        "orderLinkId": order.client_id,
        "side": "Buy" if order.side == BUY else "Sell",
        "orderType": "Market" if order.is_market else "Limit",
        "stopOrderType": "Stop" if order.stop_type else "",
    }
