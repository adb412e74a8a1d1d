"""Reads what Binance USD-M sends: its error codes, orders, fills, payments and account events."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from tapewise.service.adapters.base.gateway import Listener, margin_call_on
from tapewise.service.adapters.base.rest import Codes, units
from tapewise.service.persistence.lifecycle import Step
from tapewise.service.persistence.records import Execution, ExecutionKind, OrderStatusReport
from tapewise.venue.messages import BUY, SELL, Reason, Tif
from tapewise.venue.units import MS_NS

# In production, a stream that names no events is said to get none.
EVENTS = (
    "ORDER_TRADE_UPDATE",
    "ACCOUNT_UPDATE",
    "listenKeyExpired",
    "MARGIN_CALL",
    "ACCOUNT_CONFIG_UPDATE",
    "ALGO_UPDATE",
)
TIFS = {Tif.GTC: "GTC", Tif.IOC: "IOC", Tif.POST_ONLY: "GTX"}
SIDES = {"BUY": BUY, "SELL": SELL}
_STEPS = {
    "NEW": Step.ACCEPT,
    "PARTIALLY_FILLED": Step.ACCEPT,
    "FILLED": Step.FILL,
    "CANCELED": Step.CANCEL,
    "EXPIRED": Step.EXPIRE,
    "EXPIRED_IN_MATCH": Step.EXPIRE,
    "REJECTED": Step.REJECT,
}
# Any other state is that of a stop which waits, or whose order is under way.
_STOP_STEPS = {
    "FINISHED": Step.FILL,
    "CANCELED": Step.CANCEL,
    "EXPIRED": Step.EXPIRE,
    "REJECTED": Step.REJECT,
}
_FORCED_PREFIXES = "autoclose-", "adl_autoclose", "settlement_autoclose-", "delivery_autoclose-"
# Any other type is money that trading did not make: a transfer, a bonus, a swap of coins.
_INCOME_KINDS = {
    **dict.fromkeys(("FUNDING_FEE", "SPECIAL_FUNDING_FEE"), ExecutionKind.FUNDING),
    **dict.fromkeys(
        ("REFERRAL_KICKBACK", "COMMISSION_REBATE", "API_REBATE", "FEE_RETURN"), ExecutionKind.REBATE
    ),
    **dict.fromkeys(("INSURANCE_CLEAR", "POSITION_LIMIT_INCREASE_FEE"), ExecutionKind.CHARGE),
}
_PART_OF_A_FILL = "COMMISSION", "REALIZED_PNL", "DELIVERED_SETTELMENT"  # Binance's spelling

BAD_PARAMETERS = -1013, -1014, -1020, *range(-1106, -1099), *range(-1118, -1113), -1121, -1128, -1130, -1136
_OUT_OF_BOUNDS = -1112, -2010, -2020, -4001, -4002, -4013, -4015, -4016, -4024, -4060, -4061, -4131, -5021
_SYMBOL_RESTRICTED = -1122, -1126, -4105, -4106, -4107, -4108, -4139, -4140, -4141, -5025
_ACCOUNT_RESTRICTED = -2017, -2023, -4087, -4088, -4109, -4189, -4192, -4400, -4401, -4402, -4411
_MARGIN_SETTINGS = -4028, -4046, -4047, -4048, -4067, -4161, -4168
_UNNAMED = *_MARGIN_SETTINGS, *BAD_PARAMETERS, *_OUT_OF_BOUNDS, *_SYMBOL_RESTRICTED, *_ACCOUNT_RESTRICTED
_REFUSALS = dict.fromkeys(_UNNAMED, Reason.VENUE_REFUSED) | {
    -1003: Reason.RATE_LIMIT,
    -1008: Reason.OUTAGE,
    -1015: Reason.RATE_LIMIT,
    -1111: Reason.LOT_SIZE,
    -2011: Reason.UNKNOWN_ORDER,
    -2013: Reason.UNKNOWN_ORDER,
    -2018: Reason.INSUFFICIENT_MARGIN,
    -2019: Reason.INSUFFICIENT_MARGIN,
    -2021: Reason.WOULD_TRIGGER,
    -2022: Reason.REDUCE_ONLY,
    -2024: Reason.REDUCE_ONLY,
    -2025: Reason.TOO_MANY_ORDERS,
    -2026: Reason.REDUCE_ONLY,
    -2027: Reason.INSUFFICIENT_MARGIN,
    -2028: Reason.INSUFFICIENT_MARGIN,
    -4003: Reason.LOT_SIZE,
    -4004: Reason.LOT_SIZE,
    -4005: Reason.LOT_SIZE,
    -4014: Reason.TICK_SIZE,
    -4023: Reason.LOT_SIZE,
    -4045: Reason.TOO_MANY_ORDERS,
    -4062: Reason.REDUCE_ONLY,
    -4118: Reason.REDUCE_ONLY,
    -4164: Reason.MIN_NOTIONAL,
    -5022: Reason.POST_ONLY_WOULD_CROSS,
}
_REFUSALS_BY_TEXT = {str(code): reason for code, reason in _REFUSALS.items()}
CODES = Codes(
    lambda body: body.get("code"),
    _REFUSALS,
    bad_key=(-1022, -2014, -2015),
    bad_clock=(-1021, -5028),
    pauses_s={429: 10.0, 418: 120.0},
)


def relay(message: Any, listener: Listener, prices: Mapping[str, float]) -> None:
    """`prices` are those of the other currencies that fees are paid in."""
    match message.get("e"):
        case "ORDER_TRADE_UPDATE":
            o = message["o"]
            if units(o["l"]):
                listener.on_news(valued(streamed_fill(o), prices))
            news = plain_news(o["s"], o["c"], o["i"], o["X"], o["z"], o["T"])
            if news.step == Step.REJECT and str(o.get("r")) in _REFUSALS_BY_TEXT:
                news = dataclasses.replace(news, reason=_REFUSALS_BY_TEXT[str(o["r"])])
            listener.on_news(news)
        case "ALGO_UPDATE":
            o = message["o"]
            listener.on_news(
                _stop_news(o["s"], o["caid"], o["aid"], o["X"], o.get("ai"), o.get("aq"), message["T"])
            )
        case "ACCOUNT_UPDATE" if message["a"]["m"] != "ORDER":
            # It names neither an id nor the kind of income.
            listener.on_income({balance["a"]: float(balance["wb"]) for balance in message["a"]["B"]})
        case "MARGIN_CALL":
            symbols = ", ".join(position["s"] for position in message["p"]) or "the account"
            listener.on_warning("margin_call", margin_call_on(symbols))
        case "ACCOUNT_CONFIG_UPDATE" if "ac" in message:
            text = f"the leverage of {message['ac']['s']} was changed to {message['ac']['l']}"
            listener.on_warning(
                "account_changed", f"{text}. Set it back if the policy was trained with another"
            )
        case "ACCOUNT_CONFIG_UPDATE" if message.get("ai", {}).get("j"):
            text = (
                "the account was switched to multi-assets mode, whose margin is not tracked. Switch it back"
            )
            listener.on_warning("account_changed", text)


def order_news(row: Any) -> OrderStatusReport:
    keys = "symbol", "clientOrderId", "orderId", "status", "executedQty", "updateTime"
    news = plain_news(*(row[key] for key in keys))
    return dataclasses.replace(
        news, side=SIDES[row["side"]], price=units(row["price"]), qty=units(row["origQty"])
    )


def stop_news(row: Any) -> OrderStatusReport:
    own = row["symbol"], row["clientAlgoId"], row["algoId"], row["algoStatus"]
    news = _stop_news(*own, row.get("actualOrderId"), row.get("actualQty"), row["updateTime"])
    return dataclasses.replace(
        news, side=SIDES[row["side"]], price=units(row["triggerPrice"]), qty=units(row["quantity"])
    )


def _stop_news(
    market: str, client_id: str, stop_id: Any, status: str, child_id: Any, filled: str | None, ms: Any
) -> OrderStatusReport:
    """FINISHED says that its order has ended, and not that it filled."""
    step = _STOP_STEPS.get(status, Step.ACCEPT)
    reason = Reason.VENUE_REFUSED if step == Step.REJECT else Reason.NONE
    facts = market, client_id, str(stop_id), step, units(filled), int(ms) * MS_NS, reason
    return OrderStatusReport(*facts, is_of_stop=True, child_id=str(child_id) if child_id else None)


def listed_fill(row: Any, prices: Mapping[str, float]) -> Execution:
    """Of futures or of spot."""
    is_buy, is_maker = (
        (row["side"] == "BUY", row["maker"]) if "side" in row else (row["isBuyer"], row["isMaker"])
    )
    fill = Execution(
        row["symbol"],
        str(row["id"]),
        ExecutionKind.FILL,
        int(row["time"]) * MS_NS,
        float(row["commission"]),
        row["commissionAsset"],
        BUY if is_buy else SELL,
        units(row["price"]),
        units(row["qty"]),
        is_maker,
        str(row["orderId"]),
    )
    return valued(fill, prices)


def payments(
    rows: Iterable[Any], markets: Collection[str], prices: Mapping[str, float]
) -> Iterator[Execution]:
    for row in rows:
        label, market, ms = row["incomeType"], row["symbol"] or "", int(row["time"])
        if label in _PART_OF_A_FILL and market in markets:
            continue
        kind = _INCOME_KINDS.get(label, ExecutionKind.TRANSFER)
        if market and market not in markets:
            kind = ExecutionKind.TRANSFER
        # An id is unique only within its type, some transfers have none, and a swap of coins has two rows.
        number, asset = row["tranId"], row["asset"]
        entry_id = f"funding-{number}" if label == "FUNDING_FEE" else f"{label}-{asset}-{number}-{ms}"
        payment = Execution(market, entry_id, kind, ms * MS_NS, -float(row["income"]), asset, label=label)
        yield valued(payment, prices)


def valued(entry: Execution, prices: Mapping[str, float]) -> Execution:
    price = prices.get(entry.currency)
    return dataclasses.replace(entry, value=entry.paid * price) if price else entry


def plain_news(
    market: str, client_id: str, order_id: Any, status: str, filled: str, ms: Any
) -> OrderStatusReport:
    step = _STEPS.get(status, Step.ACCEPT)
    reason = Reason.VENUE_REFUSED if step == Step.REJECT else Reason.NONE
    is_forced = client_id.startswith(_FORCED_PREFIXES)
    return OrderStatusReport(
        market, client_id, str(order_id), step, units(filled), int(ms) * MS_NS, reason, is_forced
    )


def streamed_fill(o: Any) -> Execution:
    kind = ExecutionKind.LIQUIDATION if o["c"].startswith(_FORCED_PREFIXES) else ExecutionKind.FILL
    fee, deal = (float(o.get("n") or 0), o.get("N") or ""), (SIDES[o["S"]], units(o["L"]), units(o["l"]))
    return Execution(o["s"], str(o["t"]), kind, int(o["T"]) * MS_NS, *fee, *deal, o["m"], str(o["i"]), o["c"])
