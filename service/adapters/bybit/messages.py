"""Reads what Bybit sends: its error codes, orders, executions, payments and account events."""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from tapewise.service.adapters.base.gateway import Listener
from tapewise.service.adapters.base.rest import Codes, units
from tapewise.service.persistence.lifecycle import Step
from tapewise.service.persistence.records import Execution, ExecutionKind, OrderStatusReport
from tapewise.venue.engine.position import notional
from tapewise.venue.messages import BUY, SELL, Reason, Tif
from tapewise.venue.units import MS_NS

SIDES = {"Buy": BUY, "Sell": SELL}
TIFS = {Tif.GTC: "GTC", Tif.IOC: "IOC", Tif.POST_ONLY: "PostOnly"}
_STEPS = {
    "Created": Step.ACKNOWLEDGE,
    "Filled": Step.FILL,
    "Cancelled": Step.CANCEL,
    "PartiallyFilledCanceled": Step.CANCEL,
    "Deactivated": Step.CANCEL,
    "Rejected": Step.REJECT,
}
_KINDS = {"Trade": ExecutionKind.FILL, "BlockTrade": ExecutionKind.FILL, "Funding": ExecutionKind.FUNDING}
# Any other type is money that trading did not make: a transfer, a bonus, a loan, a conversion.
_INCOME_KINDS = {
    "FEE_REFUND": ExecutionKind.REBATE,
    "INTEREST": ExecutionKind.CHARGE,
    "DIVIDEND_SETTLEMENT": ExecutionKind.FUNDING,
}
_ALSO_EXECUTIONS = "TRADE", "SETTLEMENT", "LIQUIDATION", "ADL", "DELIVERY"
_LOANS = "BORROW", "REPAY"  # they leave the wallet less its debt as it was

_OUT_OF_BOUNDS = 10001, 30208, 30209, 110003, 110005, 110022, 110032, 110118, 110120, 110121
_OVER_A_LIMIT = 110016, 110021, 110085, 110086, 110089, 110090, 3400139
_PRE_MARKET = 110095, 110096, 110097, 110098, 110100
_LENDING_TERMS = 30133, 30134, 110069, 110080
_SYMBOL_RESTRICTED = 10029, 30228, 110023, 110042, 110063, 110066, 110074, 110103, 110134, 110137
_ACCOUNT_RESTRICTED = 10008, 10009, 10024, 10027, 110123, 110124, 110125, 110132
_WRONG_ACCOUNT_KIND = 10028, 110088, 110135, 110136, 170346
_RESTRICTED = *_SYMBOL_RESTRICTED, *_PRE_MARKET, *_ACCOUNT_RESTRICTED, *_LENDING_TERMS, *_WRONG_ACCOUNT_KIND
_MARGIN_SETTINGS = 110013, 110043, 3400045
_UNNAMED = *_MARGIN_SETTINGS, *_OUT_OF_BOUNDS, *_OVER_A_LIMIT, *_RESTRICTED
_SHORT_OF_MARGIN = 110004, 110006, 110007, 110012, 110044, 110045, 110051, 110052, 110053
_NEAR_LIQUIDATION = 110039, 110040, 110131, 3200306
_REFUSALS = {
    **dict.fromkeys(_UNNAMED, Reason.VENUE_REFUSED),
    **dict.fromkeys(_SHORT_OF_MARGIN + _NEAR_LIQUIDATION, Reason.INSUFFICIENT_MARGIN),
    10429: Reason.OUTAGE,
    110001: Reason.UNKNOWN_ORDER,
    110008: Reason.UNKNOWN_ORDER,
    110010: Reason.UNKNOWN_ORDER,
    110009: Reason.TOO_MANY_ORDERS,
    110017: Reason.REDUCE_ONLY,
    110020: Reason.TOO_MANY_ORDERS,
    110092: Reason.WOULD_TRIGGER,
    110093: Reason.WOULD_TRIGGER,
    110094: Reason.MIN_NOTIONAL,
}
CODES = Codes(
    lambda body: body.get("retCode"),
    _REFUSALS,
    bad_key=(10003, 10004, 10005, 10010, 33004),
    bad_clock=(10002,),
    pauses_s={403: 600.0, 429: 10.0, 10006: 1.0, 10018: 10.0},
)


def relay(message: Any, listener: Listener) -> None:
    if (topic := message.get("topic")) in ("order", "execution"):
        for row in message["data"]:
            if row.get("category", "linear") == "linear":  # spot has the same symbols
                listener.on_news(order_news(row) if topic == "order" else execution(row))


def order_news(row: Any) -> OrderStatusReport:
    step, reason, filled = _STEPS.get(row["orderStatus"], Step.ACCEPT), Reason.NONE, units(row["cumExecQty"])
    if row.get("rejectReason") == "EC_PostOnlyWillTakeLiquidity":
        step, reason = Step.REJECT, Reason.POST_ONLY_WOULD_CROSS
    elif row.get("cancelType") == "CancelByReduceOnly":
        step, reason = Step.EXPIRE, Reason.REDUCE_ONLY
    elif step == Step.REJECT:
        reason = Reason.VENUE_REFUSED
    ids, ts_ns = (row["symbol"], row["orderLinkId"], row["orderId"]), int(row["updatedTime"]) * MS_NS
    trigger_price = units(row.get("triggerPrice"))
    terms = SIDES[row["side"]], trigger_price or units(row["price"]), units(row["qty"])
    return OrderStatusReport(*ids, step, filled, ts_ns, reason, False, *terms, is_of_stop=trigger_price > 0)


def execution(row: Any) -> Execution:
    """Funding comes with a side, a price and a quantity, like a fill, and must not move the position."""
    kind, market = _KINDS.get(row["execType"], ExecutionKind.LIQUIDATION), row["symbol"]
    own_currency = "USDT" if market.endswith("USDT") else "USDC"
    currency, extras = row.get("feeCurrency") or own_currency, row.get("extraFees") or []
    extras = json.loads(extras) if isinstance(extras, str) else extras  # a query gives the list as text
    paid = float(row["execFee"]) + sum(float(fee["fee"]) for fee in extras if fee["feeCoin"] == currency)
    payment = market, row["execId"], kind, int(row["execTime"]) * MS_NS, paid, currency
    if kind == ExecutionKind.FUNDING:
        return Execution(*payment)
    side, price, qty = SIDES[row["side"]], units(row["execPrice"]), units(row["execQty"])
    value = notional(price, qty) * float(row["feeRate"]) if row.get("feeRate") else None
    return Execution(*payment, side, price, qty, row["isMaker"], row["orderId"], row["orderLinkId"], value)


def payments(rows: Iterable[Any], markets: Collection[str]) -> Iterator[Execution]:
    for row in rows:
        label, change = row["type"], float(row["change"] or 0)
        market = (row["symbol"] or "") if row["category"] != "spot" else ""
        if not change or label in _LOANS or (label in _ALSO_EXECUTIONS and market in markets):
            continue
        is_elsewhere = market and market not in markets
        kind = ExecutionKind.TRANSFER if is_elsewhere else _INCOME_KINDS.get(label, ExecutionKind.TRANSFER)
        # The fills of one order share an id in the venue's own example.
        entry_id = "-".join(filter(None, (label, row["currency"], row["id"], row.get("tradeId"))))
        ts_ns = int(row["transactionTime"]) * MS_NS
        yield Execution(market, entry_id, kind, ts_ns, -change, row["currency"], label=label)
