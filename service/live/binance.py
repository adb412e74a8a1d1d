"""Binance USD-M futures."""

import asyncio
import dataclasses
from collections.abc import Sequence
from typing import Any

from tapewise.service.journal.lifecycle import Step
from tapewise.service.journal.records import Entry, EntryKind, Order, OrderNews
from tapewise.service.live.gateway import Gateway, Listener, VenuePosition
from tapewise.service.live.limiter import Budget, Call, RateLimiter
from tapewise.service.live.tasks import until_one_ends
from tapewise.service.live.wire import Codes, Refused, decimal_text, messages, units
from tapewise.venue.messages import BUY, SELL, Reason, Tif
from tapewise.venue.units import MS_NS

_PAGE = 1000
_SIDES = {"BUY": BUY, "SELL": SELL}
_TIFS = {Tif.GTC: "GTC", Tif.IOC: "IOC", Tif.POST_ONLY: "GTX"}
_STEPS = {
    "NEW": Step.ACCEPT,
    "PARTIALLY_FILLED": Step.ACCEPT,
    "FILLED": Step.FILL,
    "CANCELED": Step.CANCEL,
    "EXPIRED": Step.EXPIRE,
    "EXPIRED_IN_MATCH": Step.EXPIRE,
    "REJECTED": Step.REJECT,
}
_FORCED_PREFIXES = ("autoclose-", "adl_autoclose", "settlement_autoclose-")
_BAD_PARAMETERS = (-1013, -1100, -1102, -1106, -1115, -1116, -1117, -1121, -1130)
_OUT_OF_BOUNDS = (-2010, -2020, -4001, -4002, -4013, -4015, -4016, -4024, -4061, -4131, -4140, -4400, -5021)
_REFUSALS = dict.fromkeys((*_BAD_PARAMETERS, *_OUT_OF_BOUNDS), Reason.VENUE_REFUSED) | {
    -1003: Reason.RATE_LIMIT,
    -1008: Reason.OUTAGE,
    -1015: Reason.RATE_LIMIT,
    -1111: Reason.LOT_SIZE,
    -2011: Reason.UNKNOWN_ORDER,
    -2013: Reason.UNKNOWN_ORDER,
    -2018: Reason.INSUFFICIENT_MARGIN,
    -2019: Reason.INSUFFICIENT_MARGIN,
    -2022: Reason.REDUCE_ONLY,
    -2025: Reason.TOO_MANY_ORDERS,
    -2027: Reason.INSUFFICIENT_MARGIN,
    -4003: Reason.LOT_SIZE,
    -4004: Reason.LOT_SIZE,
    -4005: Reason.LOT_SIZE,
    -4014: Reason.TICK_SIZE,
    -4023: Reason.LOT_SIZE,
    -4118: Reason.REDUCE_ONLY,
    -4164: Reason.MIN_NOTIONAL,
    -5022: Reason.POST_ONLY_WOULD_CROSS,
}
_REFUSALS_BY_TEXT = {str(code): reason for code, reason in _REFUSALS.items()}


class Binance(Gateway):
    codes = Codes(
        "code",
        _REFUSALS,
        bad_key=(-1022, -2014, -2015),
        bad_clock=(-1021, -5028),
        pauses_s={429: 10.0, 418: 120.0},
    )
    has_dead_mans_switch = True

    async def is_hedged(self, markets: Sequence[str]) -> bool:
        reply = await self.wire.call("fapiPrivateGetPositionSideDual", Call.QUERY, 30)
        return str(reply["dualSidePosition"]).lower() == "true"

    async def place(self, order: Order) -> OrderNews:
        terms = {"type": "MARKET"}
        if order.price:
            terms = {
                "type": "LIMIT",
                "price": decimal_text(order.price),
                "timeInForce": _TIFS[Tif(order.tif)],
            }
        if order.reduce_only:
            terms["reduceOnly"] = "true"
        reply = await self.wire.call(
            "fapiPrivatePostOrder",
            Call.ORDER,
            symbol=order.market,
            side="BUY" if order.side == BUY else "SELL",
            quantity=decimal_text(order.qty),
            newClientOrderId=order.client_id,
            newOrderRespType="RESULT",
            **terms,
        )
        return _answer(reply)

    async def cancel(self, order: Order) -> OrderNews:
        which = {"symbol": order.market, "origClientOrderId": order.client_id}
        return _answer(await self.wire.call("fapiPrivateDeleteOrder", Call.CANCEL, **which))

    async def find(self, market: str, client_id: str | None, venue_id: str | None) -> OrderNews | None:
        which = {"origClientOrderId": client_id} if client_id else {"orderId": venue_id}
        try:
            return _order_news(await self.wire.call("fapiPrivateGetOrder", symbol=market, **which))
        except Refused as refusal:
            if refusal.reason != Reason.UNKNOWN_ORDER:
                raise
            return None

    async def open_orders(self, market: str) -> list[OrderNews]:
        return [_order_news(row) for row in await self._rows("fapiPrivateGetOpenOrders", 1, symbol=market)]

    async def fills(self, market: str, cursor: str | None) -> tuple[list[Entry], str | None]:
        fills: list[Entry] = []
        while True:
            start = {"fromId": cursor} if cursor else {}
            rows = await self._rows("fapiPrivateGetUserTrades", 5, symbol=market, limit=_PAGE, **start)
            rows.sort(key=lambda row: int(row["id"]))
            fills += map(_listed_fill, rows)
            cursor = str(int(rows[-1]["id"]) + 1) if rows else cursor
            if len(rows) < _PAGE:
                return fills, cursor

    async def funding(self, market: str) -> list[Entry]:
        rows = await self._rows(
            "fapiPrivateGetIncome", 30, symbol=market, incomeType="FUNDING_FEE", limit=_PAGE
        )
        return [_funding(market, row) for row in rows]

    async def positions(self, markets: Sequence[str]) -> dict[str, VenuePosition]:
        rows = await self._rows("fapiPrivateV3GetPositionRisk", 5)
        held = {
            row["symbol"]: VenuePosition(units(row["positionAmt"]), float(row["entryPrice"])) for row in rows
        }
        return {market: held.get(market, VenuePosition()) for market in markets}

    async def wallet(self, currency: str) -> float:
        assets = (await self.wire.call("fapiPrivateV3GetAccount", Call.QUERY, 5))["assets"]
        return sum(float(asset["walletBalance"]) for asset in assets if asset["asset"] == currency)

    async def cancel_all_after(self, market: str, seconds: float) -> None:
        countdown = {"symbol": market, "countdownTime": round(seconds * 1000)}
        await self.wire.call("fapiPrivatePostCountdownCancelAll", Call.CANCEL, 10, **countdown)

    async def listen(self, listener: Listener, upkeep_s: float) -> None:
        key = self.wire.secrets["listenKey"] = (await self.wire.call("fapiPrivatePostListenKey"))["listenKey"]

        async def keep_key_alive() -> None:  # ccxt extends it once only
            while True:
                await asyncio.sleep(upkeep_s)
                await self.wire.call("fapiPrivatePutListenKey")

        async def relay() -> None:
            async with self.wire.socket(f"{self._stream_url()}?listenKey={key}") as socket:
                listener.on_connected()
                async for message in messages(socket):
                    if message.get("e") == "listenKeyExpired":
                        raise Refused("the listen key expired")
                    _relay(message, listener)

        await until_one_ends(relay(), keep_key_alive())

    async def _rows(self, method: str, weight: int, **params: Any) -> list[Any]:
        """An empty body must not pass for an empty list."""
        rows = await self.wire.call(method, Call.QUERY, weight, **params)
        if not isinstance(rows, list):
            raise TypeError(f"{method} gave no list")
        return rows

    def _new_limiter(self) -> RateLimiter:
        return RateLimiter(Budget(2400, 60), orders=[Budget(300, 10), Budget(1200, 60)])

    def _stream_url(self) -> str:
        return str(self.exchange.get_ws_url("linear", "private"))

    def _rest_url(self) -> str:
        return str(self.exchange.urls["api"]["fapiPrivate"])


def _relay(message: Any, listener: Listener) -> None:
    if message.get("e") == "ORDER_TRADE_UPDATE":
        o = message["o"]
        if units(o["l"]):
            listener.on_news(_streamed_fill(o))
        news = _news(o["s"], o["c"], o["i"], o["X"], o["z"], o["T"])
        if news.step == Step.REJECT and str(o.get("r")) in _REFUSALS_BY_TEXT:
            news = dataclasses.replace(news, reason=_REFUSALS_BY_TEXT[str(o["r"])])
        listener.on_news(news)
    elif message.get("e") == "ACCOUNT_UPDATE":
        if message["a"]["m"] == "FUNDING_FEE":
            listener.on_funding()  # it comes with neither an id nor, in cross margin, a symbol
        elif message["a"]["m"] != "ORDER":
            listener.on_unread_news()


def _answer(reply: Any) -> OrderNews:
    """A NEW in a reply can still end in a rejection, so the stream says when an order is accepted."""
    news = _order_news(reply)
    return dataclasses.replace(news, step=Step.ACKNOWLEDGE) if reply["status"] == "NEW" else news


def _order_news(row: Any) -> OrderNews:
    keys = "symbol", "clientOrderId", "orderId", "status", "executedQty", "updateTime"
    return _news(*(row[key] for key in keys))


def _news(market: str, client_id: str, order_id: Any, status: str, filled: str, ms: Any) -> OrderNews:
    step = _STEPS.get(status, Step.ACCEPT)
    reason = Reason.VENUE_REFUSED if step == Step.REJECT else Reason.NONE
    is_forced = client_id.startswith(_FORCED_PREFIXES)
    return OrderNews(
        market, client_id, str(order_id), step, units(filled), int(ms) * MS_NS, reason, is_forced
    )


def _streamed_fill(o: Any) -> Entry:
    kind = EntryKind.LIQUIDATION if o["c"].startswith(_FORCED_PREFIXES) else EntryKind.FILL
    fee, deal = (float(o.get("n", 0)), o.get("N") or ""), (_SIDES[o["S"]], units(o["L"]), units(o["l"]))
    return Entry(o["s"], str(o["t"]), kind, int(o["T"]) * MS_NS, *fee, *deal, o["m"], str(o["i"]), o["c"])


def _listed_fill(row: Any) -> Entry:
    return Entry(
        row["symbol"],
        str(row["id"]),
        EntryKind.FILL,
        int(row["time"]) * MS_NS,
        float(row["commission"]),
        row["commissionAsset"],
        _SIDES[row["side"]],
        units(row["price"]),
        units(row["qty"]),
        row["maker"],
        str(row["orderId"]),
    )


def _funding(market: str, row: Any) -> Entry:
    entry_id, ts_ns = f"funding-{row['tranId']}", int(row["time"]) * MS_NS
    return Entry(market, entry_id, EntryKind.FUNDING, ts_ns, -float(row["income"]), row["asset"])
