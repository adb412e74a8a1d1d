"""Reads what OKX sends: its error codes, orders, fills, bills and account events. Sizes are in contracts."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any, TypeAlias

from tapewise.service.adapters.base.gateway import Listener, margin_call_on
from tapewise.service.adapters.base.rest import Codes, units
from tapewise.service.persistence.lifecycle import Step
from tapewise.service.persistence.records import Execution, ExecutionKind, OrderStatusReport
from tapewise.venue.messages import BUY, SELL, Reason
from tapewise.venue.units import MS_NS

ContractSizes: TypeAlias = Mapping[str, Decimal]  # in coins, by market
_SIDES = {"buy": BUY, "sell": SELL}
_STEPS = {"filled": Step.FILL, "canceled": Step.CANCEL, "mmp_canceled": Step.CANCEL}
_BY_CANCEL_SOURCE = {
    "22": (Step.EXPIRE, Reason.REDUCE_ONLY),
    "23": (Step.EXPIRE, Reason.REDUCE_ONLY),
    "31": (Step.REJECT, Reason.POST_ONLY_WOULD_CROSS),
}
# Any other state is that of a stop which waits, or whose order is under way.
_STOP_STEPS = {"canceled": Step.CANCEL, "order_failed": Step.REJECT}
_FORCED_CATEGORIES = "full_liquidation", "partial_liquidation", "adl", "delivery"
_FORCED_SUBTYPES = {str(number) for number in (*range(100, 108), 112, 113, *range(125, 129))}
# By a bill's type. Any other is money that trading did not make: a transfer, a conversion.
_INCOME_KINDS = {"7": ExecutionKind.CHARGE, "8": ExecutionKind.FUNDING, "10": ExecutionKind.CHARGE}
_PART_OF_A_FILL = "2", "3", "5", "9"
_NAMED_BY_THE_VENUE = re.compile(r"O[0-9]+")
_FILL_EVENTS = "snapshot", "filled"

_BAD_PARAMETERS = 50000, 50002, 50006, 50014, 50015, 50016, 50024, 51000, 51003
_OUT_OF_BOUNDS = *range(51004, 51007), *range(51101, 51109), 51116, 51122, 51137, 51138, *range(51201, 51204)
_SYMBOL_RESTRICTED = 51001, 51002, 51021, 51022, *range(51027, 51031), 51155
_ACCOUNT_RESTRICTED = 50007, 50009, 50012, *range(50017, 50024), 50027, 51009, 51010, 51024
_MARGIN_SETTINGS = 59000, 59101, 59102, 59103, 59108
_UNNAMED = *_BAD_PARAMETERS, *_OUT_OF_BOUNDS, *_SYMBOL_RESTRICTED, *_ACCOUNT_RESTRICTED, *_MARGIN_SETTINGS
# 50001, 50004, 50013, 50026 and 51149 are left out, since the order may have been taken.
_REFUSALS = {
    **dict.fromkeys(_UNNAMED, Reason.VENUE_REFUSED),
    **dict.fromkeys((51008, 51119, 51127, 51131), Reason.INSUFFICIENT_MARGIN),
    **dict.fromkeys((51007, 51120, 51121), Reason.LOT_SIZE),
    **dict.fromkeys((51023, 51169, 51170, 51205), Reason.REDUCE_ONLY),
    **dict.fromkeys((51025, 51174, 51299), Reason.TOO_MANY_ORDERS),
    **dict.fromkeys((51278, 51280, 51302, 51304), Reason.WOULD_TRIGGER),
    **dict.fromkeys((51400, 51401, 51402, 51603), Reason.UNKNOWN_ORDER),
    51020: Reason.MIN_NOTIONAL,
}


def _code_of(body: Mapping[str, Any]) -> object:
    """An order's own code is in its row."""
    match body:
        case {"data": [{"sCode": code}, *_]}:
            return code
    return body.get("code")


CODES = Codes(
    _code_of,
    _REFUSALS,
    bad_key=(50030, 50101, 50105, 50110, 50111, 50113, 50119, 50120, 50123),
    bad_clock=(50036, 50037, 50102, 50112),
    pauses_s={429: 2.0, 50011: 2.0, 50040: 2.0, 50061: 2.0},
)


def relay(message: Any, listener: Listener, sizes: ContractSizes, is_all_cross: bool) -> None:
    channel = message.get("arg", {}).get("channel")
    for row in message.get("data", ()):
        if channel == "balance_and_position" and row["eventType"] not in _FILL_EVENTS:
            # The cash leaves out what isolated positions hold.
            balances = row["balData"] if is_all_cross else ()
            listener.on_income({balance["ccy"]: float(balance["cashBal"]) for balance in balances})
        elif row.get("instId") not in sizes:
            continue
        elif channel == "liquidation-warning":
            listener.on_warning("margin_call", margin_call_on(row["instId"]))
        elif channel == "orders-algo":
            listener.on_news(stop_news(row, sizes))
        elif channel == "orders" and row["category"] in _FORCED_CATEGORIES:
            listener.on_unread_news()  # the list gives such a fill an id of another kind
        elif channel == "orders":
            if row["tradeId"] and units(row["fillSz"]):
                listener.on_news(_streamed_fill(row, sizes))
            listener.on_news(order_news(row, sizes))


def coins(contracts: str, market: str, sizes: ContractSizes) -> int:
    return units(str(Decimal(contracts or 0) * sizes[market]))


def order_news(row: Any, sizes: ContractSizes) -> OrderStatusReport:
    market, step, reason = row["instId"], _STEPS.get(row["state"], Step.ACCEPT), Reason.NONE
    step, reason = _BY_CANCEL_SOURCE.get(row.get("cancelSource"), (step, reason))
    facts = step, coins(row["accFillSz"], market, sizes), int(row["uTime"]) * MS_NS, reason
    terms = _SIDES[row["side"]], units(row["px"]), coins(row["sz"], market, sizes)
    is_forced = row["category"] in _FORCED_CATEGORIES
    return OrderStatusReport(market, _client_id(row), row["ordId"], *facts, is_forced, *terms)


def stop_news(row: Any, sizes: ContractSizes) -> OrderStatusReport:
    market, ts_ns = row["instId"], int(row.get("uTime") or row["cTime"]) * MS_NS
    ids, step = (market, row["algoClOrdId"], row["algoId"]), _STOP_STEPS.get(row["state"], Step.ACCEPT)
    reason = Reason.NONE
    if step == Step.REJECT:
        reason = _REFUSALS.get(int(row.get("failCode") or 0), Reason.VENUE_REFUSED)
        step = Step.EXPIRE if reason == Reason.REDUCE_ONLY else step  # its position had gone
    terms = _SIDES[row["side"]], units(row["slTriggerPx"]), coins(row["sz"], market, sizes)
    child_id = next(iter(row.get("ordIdList") or ()), row.get("ordId"))
    child_id = None if child_id in ("", "0") else child_id
    return OrderStatusReport(*ids, step, 0, ts_ns, reason, False, *terms, True, child_id)


def listed_fill(row: Any, sizes: ContractSizes) -> Execution:
    is_forced = row["tradeId"].startswith("-") or row.get("subType") in _FORCED_SUBTYPES
    kind = ExecutionKind.LIQUIDATION if is_forced else ExecutionKind.FILL
    fill = _fill(row, sizes, kind, row["fee"], row["feeCcy"])
    # This list lacks a stop's id. With no client id, the fill's order is looked up, which has it.
    return replace(fill, client_id=None) if _NAMED_BY_THE_VENUE.fullmatch(row["clOrdId"]) else fill


def payments(bills: Iterable[Any], markets: Collection[str]) -> Iterator[Execution]:
    for bill in bills:
        label, market = bill["type"], bill["instId"]
        change = float(Decimal(bill["balChg"] or 0) + Decimal(bill["posBalChg"] or 0))
        if not change or (label in _PART_OF_A_FILL and market in markets):
            continue
        is_elsewhere = market and market not in markets
        kind = ExecutionKind.TRANSFER if is_elsewhere else _INCOME_KINDS.get(label, ExecutionKind.TRANSFER)
        names = market, f"bill-{bill['billId']}", kind
        yield Execution(*names, int(bill["ts"]) * MS_NS, -change, bill["ccy"], label=f"bill type {label}")


def _client_id(row: Any) -> str:
    """The order that a stop has triggered is named by the venue, and carries the stop's id beside."""
    return str(row.get("algoClOrdId") or row["clOrdId"])


def _streamed_fill(row: Any, sizes: ContractSizes) -> Execution:
    """`fee` is the order's so far, so it stands for the fill's only where there is no `fillFee`."""
    fee, currency = row.get("fillFee", row["fee"]), row.get("fillFeeCcy") or row["feeCcy"]
    return _fill(row, sizes, ExecutionKind.FILL, fee, currency)


def _fill(row: Any, sizes: ContractSizes, kind: ExecutionKind, fee: str, currency: str) -> Execution:
    """A fee below zero is paid."""
    market, ts_ns = row["instId"], int(row.get("fillTime") or row["ts"]) * MS_NS
    payment = market, row["tradeId"], kind, ts_ns, 0.0 - float(fee or 0), currency
    deal = _SIDES[row["side"]], units(row["fillPx"]), coins(row["fillSz"], market, sizes)
    return Execution(*payment, *deal, row["execType"] == "M", row["ordId"], _client_id(row))
