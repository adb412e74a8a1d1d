"""Reads what Binance spot sends: its error codes, orders and account events."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tapewise.service.adapters.base.gateway import Listener
from tapewise.service.adapters.base.rest import Refused, units
from tapewise.service.adapters.binance import messages as futures
from tapewise.service.adapters.binance.messages import SIDES, plain_news, streamed_fill, valued
from tapewise.service.persistence.records import Execution, ExecutionKind, OrderStatusReport
from tapewise.venue.messages import Reason
from tapewise.venue.units import MS_NS

STOP_TYPE = "STOP_LOSS"
_NOT_REPLACED = -2021, -2022  # either way, the new order was not placed
_REFUSALS = dict.fromkeys(
    (*futures.BAD_PARAMETERS, *_NOT_REPLACED, -1111, -1112, -2010), Reason.VENUE_REFUSED
) | {
    -1003: Reason.RATE_LIMIT,
    -1008: Reason.OUTAGE,
    -1015: Reason.RATE_LIMIT,
    -2011: Reason.UNKNOWN_ORDER,
    -2013: Reason.UNKNOWN_ORDER,
    -2026: Reason.UNKNOWN_ORDER,  # it ended with no fill, long ago
}
CODES = dataclasses.replace(futures.CODES, refusals=_REFUSALS)
# One code stands for every filter, and another for whatever the matching engine refuses.
_REASONS_BY_WORDS = {
    "PRICE_FILTER": Reason.TICK_SIZE,
    "LOT_SIZE": Reason.LOT_SIZE,
    "NOTIONAL": Reason.MIN_NOTIONAL,
    "MAX_NUM_": Reason.TOO_MANY_ORDERS,
    "immediately match": Reason.POST_ONLY_WOULD_CROSS,
    "trigger immediately": Reason.WOULD_TRIGGER,
}


def reason_for(refusal: Refused, is_buy: bool) -> Reason:
    lack = Reason.INSUFFICIENT_CASH if is_buy else Reason.INSUFFICIENT_SHARES
    known = _REASONS_BY_WORDS | {"insufficient balance": lack}
    return next((reason for words, reason in known.items() if words in str(refusal)), refusal.reason)


def relay(event: Any, listener: Listener, prices: Mapping[str, float]) -> None:
    """`prices` are those of the other currencies that fees are paid in."""
    match event.get("e"):
        case "executionReport":
            event = event | {"c": event.get("C") or event["c"]}  # a cancel has an id of its own
            if event["x"] == "TRADE":
                listener.on_news(valued(streamed_fill(event), prices))
            news = plain_news(*(event[key] for key in "sciXzT"))
            listener.on_news(dataclasses.replace(news, is_of_stop=event["o"] == STOP_TYPE))
        case "balanceUpdate":  # no list has it
            asset, ms, label = event["a"], int(event["T"]), event["e"]
            names = "", f"{label}-{asset}-{ms}-{event['d']}", ExecutionKind.TRANSFER
            listener.on_news(Execution(*names, ms * MS_NS, -float(event["d"]), asset, label=label))
            listener.on_unread_news()
        case "eventStreamTerminated":
            raise Refused("the venue ended the subscription")


def order_news(row: Any) -> OrderStatusReport:
    """Of a query's row, or of the reply to an order or a cancel."""
    ids = row["symbol"], row.get("origClientOrderId") or row["clientOrderId"], row["orderId"]
    news = plain_news(*ids, row["status"], row["executedQty"], row.get("updateTime") or row["transactTime"])
    is_stop = row["type"] == STOP_TYPE
    price = units(row.get("stopPrice") if is_stop else row["price"])
    return dataclasses.replace(
        news, side=SIDES[row["side"]], price=price, qty=units(row["origQty"]), is_of_stop=is_stop
    )
