"""Bybit linear perpetuals, on a unified account."""

import asyncio
import hashlib
import hmac
from collections.abc import AsyncIterator, Sequence
from typing import Any

from tapewise.service.journal.lifecycle import Step
from tapewise.service.journal.records import Entry, EntryKind, Order, OrderNews
from tapewise.service.live.gateway import Gateway, Listener, Market, VenuePosition
from tapewise.service.live.limiter import Budget, Call, RateLimiter
from tapewise.service.live.tasks import until_one_ends
from tapewise.service.live.wire import Codes, Refused, decimal_text, messages, units
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import BUY, SELL, Reason, Tif
from tapewise.venue.units import MS_NS

_PING_S = 18.0
_AUTH_LIFE_MS = 10_000
_SIDES = {"Buy": BUY, "Sell": SELL}
_TIFS = {Tif.GTC: "GTC", Tif.IOC: "IOC", Tif.POST_ONLY: "PostOnly"}
_STEPS = {
    "Created": Step.ACKNOWLEDGE,
    "Filled": Step.FILL,
    "Cancelled": Step.CANCEL,
    "PartiallyFilledCanceled": Step.CANCEL,
    "Deactivated": Step.CANCEL,
    "Rejected": Step.REJECT,
}
_KINDS = {"Trade": EntryKind.FILL, "BlockTrade": EntryKind.FILL, "Funding": EntryKind.FUNDING}
_REFUSALS = dict.fromkeys((10001, 110003, 110022, 110023, 110074, 110090), Reason.VENUE_REFUSED) | {
    10429: Reason.OUTAGE,
    110001: Reason.UNKNOWN_ORDER,
    110004: Reason.INSUFFICIENT_MARGIN,
    110007: Reason.INSUFFICIENT_MARGIN,
    110008: Reason.UNKNOWN_ORDER,
    110012: Reason.INSUFFICIENT_MARGIN,
    110017: Reason.REDUCE_ONLY,
    110020: Reason.TOO_MANY_ORDERS,
    110094: Reason.MIN_NOTIONAL,
}


class Bybit(Gateway):
    codes = Codes(
        "retCode",
        _REFUSALS,
        bad_key=(10003, 10004, 10005, 10010, 33004),
        bad_clock=(10002,),
        pauses_s={403: 600.0, 429: 10.0, 10006: 1.0, 10018: 10.0},
    )

    async def load_markets(self, instruments: Sequence[Instrument]) -> list[Market]:
        self.exchange.options["fetchMarkets"] = {"types": ["linear"]}
        return await super().load_markets(instruments)

    async def is_hedged(self, markets: Sequence[str]) -> bool:
        rows = [row for market in markets for row in await self._position_rows(market)]
        return any(int(row["positionIdx"]) for row in rows)

    async def place(self, order: Order) -> OrderNews:
        terms = {"orderType": "Market"}
        if order.price:
            price, tif = decimal_text(order.price), _TIFS[Tif(order.tif)]
            terms = {"orderType": "Limit", "price": price, "timeInForce": tif}
        result = await self._call(
            "privatePostV5OrderCreate",
            Call.ORDER,
            symbol=order.market,
            side="Buy" if order.side == BUY else "Sell",
            qty=decimal_text(order.qty),
            orderLinkId=order.client_id,
            reduceOnly=bool(order.reduce_only),
            positionIdx=0,
            **terms,
        )
        return OrderNews(order.market, order.client_id, result["orderId"], Step.ACKNOWLEDGE)

    async def cancel(self, order: Order) -> None:
        await self._call(
            "privatePostV5OrderCancel", Call.CANCEL, symbol=order.market, orderLinkId=order.client_id
        )

    async def find(self, market: str, client_id: str | None, venue_id: str | None) -> OrderNews | None:
        which = {"orderLinkId": client_id} if client_id else {"orderId": venue_id}
        # The first list forgets closed orders, and the second lags.
        for method in ("privateGetV5OrderRealtime", "privateGetV5OrderHistory"):
            if rows := (await self._call(method, symbol=market, **which))["list"]:
                return _order_news(rows[0])
        return None

    async def open_orders(self, market: str) -> list[OrderNews]:
        pages = self._pages("privateGetV5OrderRealtime", symbol=market, limit=50)
        return [_order_news(row) async for page in pages for row in page]

    async def fills(self, market: str, cursor: str | None) -> tuple[list[Entry], str | None]:
        """The list runs newest first, so the cursor is the newest id that was read."""
        rows: list[Any] = []
        async for page in self._pages("privateGetV5ExecutionList", symbol=market, limit=100):
            rows += page
            if cursor is None or any(row["execId"] == cursor for row in page):
                break
        return [_entry(row) for row in reversed(rows)], rows[0]["execId"] if rows else cursor or ""

    async def positions(self, markets: Sequence[str]) -> dict[str, VenuePosition]:
        held = dict.fromkeys(markets, VenuePosition())
        for market in markets:
            for row in await self._position_rows(market):
                if size := units(row["size"]):
                    held[market] = VenuePosition(_SIDES[row["side"]] * size, float(row["avgPrice"]))
        return held

    async def wallet(self, currency: str) -> float:
        reply = await self.wire.call("privateGetV5AccountWalletBalance", accountType="UNIFIED", coin=currency)
        coins = reply["result"]["list"][0]["coin"]
        return sum(float(coin["walletBalance"]) for coin in coins if coin["coin"] == currency)

    async def listen(self, listener: Listener, upkeep_s: float) -> None:
        exchange = self.exchange

        async def ping() -> None:
            while True:
                await asyncio.sleep(min(_PING_S, upkeep_s))
                await socket.send_json({"op": "ping"})

        async def relay() -> None:
            async for message in messages(socket):
                if message.get("success") is False:
                    raise Refused(f"the stream refused {message.get('op')}: {message.get('ret_msg')}")
                if message.get("op") == "auth":
                    await socket.send_json({"op": "subscribe", "args": ["order", "execution"]})
                elif message.get("op") == "subscribe":
                    deadline.reschedule(None)
                    listener.on_connected()
                elif (topic := message.get("topic")) in ("order", "execution"):
                    for row in message["data"]:
                        if row.get("category", "linear") == "linear":  # spot has the same symbols
                            listener.on_news(_order_news(row) if topic == "order" else _entry(row))

        async with (
            self.wire.socket(self._stream_url()) as socket,
            asyncio.timeout(exchange.timeout / 1000) as deadline,
        ):
            expires = exchange.nonce() + _AUTH_LIFE_MS
            proof = hmac.new(exchange.secret.encode(), f"GET/realtime{expires}".encode(), hashlib.sha256)
            await socket.send_json({"op": "auth", "args": [exchange.apiKey, expires, proof.hexdigest()]})
            await until_one_ends(relay(), ping())

    async def _call(self, method: str, call: Call = Call.QUERY, /, **params: Any) -> Any:
        return (await self.wire.call(method, call, category="linear", **params))["result"]

    async def _pages(self, method: str, **params: Any) -> AsyncIterator[list[Any]]:
        while (result := await self._call(method, **params))["list"]:
            yield result["list"]
            params["cursor"] = result.get("nextPageCursor")
            if not params["cursor"] or len(result["list"]) < params["limit"]:
                return

    async def _position_rows(self, market: str) -> Any:
        return (await self._call("privateGetV5PositionList", symbol=market))["list"]

    def _new_limiter(self) -> RateLimiter:
        return RateLimiter(Budget(600, 5), orders=[Budget(10, 1)], cancels=[Budget(10, 1)])

    def _stream_url(self) -> str:
        return str(self.exchange.implode_hostname(self.exchange.urls["api"]["ws"]["private"]["contract"]))

    def _rest_url(self) -> str:
        return str(self.exchange.urls["api"]["private"])


def _order_news(row: Any) -> OrderNews:
    step, reason = _STEPS.get(row["orderStatus"], Step.ACCEPT), Reason.NONE
    if row.get("rejectReason") == "EC_PostOnlyWillTakeLiquidity":
        step, reason = Step.REJECT, Reason.POST_ONLY_WOULD_CROSS
    elif step == Step.REJECT:
        reason = Reason.VENUE_REFUSED
    filled, ts_ns = units(row["cumExecQty"]), int(row["updatedTime"]) * MS_NS
    return OrderNews(row["symbol"], row["orderLinkId"], row["orderId"], step, filled, ts_ns, reason)


def _entry(row: Any) -> Entry:
    """Funding comes with a side, a price and a quantity, like a fill, and must not move the position."""
    kind, market = _KINDS.get(row["execType"], EntryKind.LIQUIDATION), row["symbol"]
    currency = row.get("feeCurrency") or ("USDT" if market.endswith("USDT") else "USDC")
    payment = market, row["execId"], kind, int(row["execTime"]) * MS_NS, float(row["execFee"]), currency
    if kind == EntryKind.FUNDING:
        return Entry(*payment)
    deal = _SIDES[row["side"]], units(row["execPrice"]), units(row["execQty"])
    return Entry(*payment, *deal, row["isMaker"], row["orderId"], row["orderLinkId"])
