"""Bybit linear perpetuals, on a unified account."""

import asyncio
import hashlib
import hmac
from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any

from tapewise.service.adapters.base.gateway import (
    INCOME_OVERLAP_NS,
    AccountModes,
    Gateway,
    KeyRights,
    Listener,
    MarginSetting,
    VenuePosition,
)
from tapewise.service.adapters.base.limiter import Call
from tapewise.service.adapters.base.rest import Refused, decimal_text, units
from tapewise.service.adapters.bybit.messages import (
    CODES,
    SIDES,
    TIFS,
    execution,
    order_news,
    payments,
    relay,
)
from tapewise.service.persistence.lifecycle import Step
from tapewise.service.persistence.records import Execution, OrderRecord, OrderStatusReport
from tapewise.service.system.tasks import for_each, until_one_ends
from tapewise.venue.messages import BUY, OrderType, Tif
from tapewise.venue.units import DAY_NS, MS_NS

_RISING, _FALLING = 1, 2
_PING_S = 18.0
_AUTH_LIFE_MS = 10_000
_DAY_MS = DAY_NS // MS_NS


class BybitGateway(Gateway):
    codes = CODES
    _log_read_ms = 0  # when the log was last read as far back as it had to be

    async def load_listing(self) -> set[str]:
        self.exchange.options["fetchMarkets"] = {"types": ["linear"]}
        return await super().load_listing()

    async def account_modes(self, markets: Sequence[str]) -> AccountModes:
        return AccountModes(any(int(row["positionIdx"]) for row in await self._position_rows(markets)))

    async def key_rights(self) -> KeyRights:
        key = (await self.rest.call("privateGetV5UserQueryApi"))["result"]
        rights, days_left = key["permissions"], int(key.get("deadlineDay") or 0)
        can_trade = not int(key["readOnly"]) and "Order" in rights.get("ContractTrade", ())
        is_bound = bool(set(key["ips"]) - {"*"})
        return KeyRights(
            can_trade, "Withdraw" in rights.get("Wallet", ()), is_bound, max(days_left, 0) or None
        )

    async def margin_settings(self, markets: Sequence[str]) -> dict[str, MarginSetting]:
        mode = (await self.rest.call("privateGetV5AccountInfo"))["result"]["marginMode"]
        return {
            row["symbol"]: MarginSetting(float(row["leverage"]), mode == "ISOLATED_MARGIN")
            for row in await self._position_rows(markets)
            if row["leverage"]  # portfolio margin has none
        }

    async def set_leverage(self, market: str, leverage: float) -> None:
        both = dict.fromkeys(("buyLeverage", "sellLeverage"), f"{leverage:g}")
        await self._call("privatePostV5PositionSetLeverage", symbol=market, **both)

    async def set_margin_mode(self, market: str, is_isolated: bool) -> None:
        mode = "ISOLATED_MARGIN" if is_isolated else "REGULAR_MARGIN"
        await self.rest.call("privatePostV5AccountSetMarginMode", setMarginMode=mode)

    async def busy_markets(self) -> set[str]:
        return {
            row["symbol"]
            for method in ("privateGetV5PositionList", "privateGetV5OrderRealtime")
            for coin in ("USDT", "USDC")
            async for page in self._pages(method, category="linear", settleCoin=coin, limit=50)
            for row in page
        }

    async def place(self, order: OrderRecord) -> OrderStatusReport:
        terms: dict[str, Any] = {"orderType": "Market"}
        if order.is_stop:
            terms |= {
                "triggerPrice": decimal_text(order.price),
                "triggerDirection": _RISING if order.side == BUY else _FALLING,
                "triggerBy": "LastPrice" if order.type == OrderType.STOP else "MarkPrice",
                "closeOnTrigger": bool(order.reduce_only),  # no lack of margin can then refuse it
            }
        elif order.type == OrderType.LIMIT:
            price, tif = decimal_text(order.price), TIFS[Tif(order.tif)]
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
        ids = order.market, order.client_id, result["orderId"]
        return OrderStatusReport(*ids, Step.ACKNOWLEDGE, is_of_stop=order.is_stop)

    async def cancel(self, order: OrderRecord) -> None:
        await self._call(
            "privatePostV5OrderCancel", Call.CANCEL, symbol=order.market, orderLinkId=order.client_id
        )

    async def find(
        self, market: str, client_id: str | None, venue_id: str | None
    ) -> OrderStatusReport | None:
        which = {"orderLinkId": client_id} if client_id else {"orderId": venue_id}
        # The first list forgets closed orders, and the second lags.
        for method in ("privateGetV5OrderRealtime", "privateGetV5OrderHistory"):
            if rows := (await self._call(method, symbol=market, **which))["list"]:
                return order_news(rows[0])
        return None

    async def open_orders(self, markets: Sequence[str], currency: str) -> list[OrderStatusReport]:
        pages = self._pages("privateGetV5OrderRealtime", category="linear", settleCoin=currency, limit=50)
        return [order_news(row) async for page in pages for row in page]

    async def fills(self, market: str, cursor: str | None) -> tuple[list[Execution], str | None]:
        """The list runs newest first, so the cursor is the newest id that was read."""
        rows: list[Any] = []
        async for page in self._pages(
            "privateGetV5ExecutionList", category="linear", symbol=market, limit=100
        ):
            rows += page
            if cursor is None or any(row["execId"] == cursor for row in page):
                break
        return [execution(row) for row in reversed(rows)], rows[0]["execId"] if rows else cursor or ""

    async def income(self, markets: Collection[str], read_ns: int | None) -> tuple[list[Execution], int]:
        """The log runs newest first, and covers a day unless it is given both ends."""
        now_ms = self.rest.clock.now_ms()
        first_ms = now_ms if read_ns is None else (read_ns - INCOME_OVERLAP_NS) // MS_NS
        rows = await self._log_back_to(first_ms)
        if read_ns is None:  # a new journal must know the last row, or a later start would take it for news
            needs_week = not rows
        else:
            needs_week = max(first_ms, self._log_read_ms - INCOME_OVERLAP_NS // MS_NS) < now_ms - _DAY_MS
        if needs_week:
            rows += await self._log_back_to(first_ms, startTime=now_ms - 7 * _DAY_MS, endTime=now_ms)
        if read_ns is not None:
            self._log_read_ms = now_ms
        latest_ms = max((int(row["transactionTime"]) for row in rows), default=0)
        return list(payments(reversed(rows), markets)), latest_ms * MS_NS

    async def positions(self, markets: Sequence[str], currency: str) -> dict[str, VenuePosition]:
        pages = self._pages("privateGetV5PositionList", category="linear", settleCoin=currency, limit=200)
        held = {
            row["symbol"]: VenuePosition(
                SIDES[row["side"]] * size, float(row["avgPrice"]), units(row["markPrice"])
            )
            async for page in pages
            for row in page
            if (size := units(row["size"]))
        }
        return {market: held.get(market, VenuePosition()) for market in markets}

    async def balances(self) -> dict[str, float]:
        reply = await self.rest.call("privateGetV5AccountWalletBalance", accountType="UNIFIED")
        return {
            coin["coin"]: float(coin["walletBalance"]) - float(coin.get("spotBorrow") or 0)
            for coin in reply["result"]["list"][0]["coin"]
        }

    async def listen(self, listener: Listener, upkeep_s: float) -> None:
        exchange = self.exchange

        async def ping() -> None:
            while True:
                await asyncio.sleep(min(_PING_S, upkeep_s))
                await socket.send_json({"op": "ping"})

        async def read() -> None:
            async for message in self.rest.messages(socket):
                if message.get("success") is False:
                    why = message.get("ret_msg") or message.get("retMsg")
                    raise Refused(f"the stream refused {message.get('op') or 'a request'}: {why}")
                if message.get("op") == "auth":
                    await socket.send_json({"op": "subscribe", "args": ["order", "execution"]})
                elif message.get("op") == "subscribe":
                    deadline.reschedule(None)
                    listener.on_connected()
                else:
                    relay(message, listener)

        async with (
            self.rest.socket(self._stream_url()) as socket,
            asyncio.timeout(exchange.timeout / 1000) as deadline,
        ):
            expires = self.rest.clock.now_ms() + _AUTH_LIFE_MS
            proof = self._signature(f"GET/realtime{expires}")
            await socket.send_json({"op": "auth", "args": [exchange.apiKey, expires, proof]})
            await until_one_ends(read(), ping())

    def _signature(self, text: str) -> str:
        secret = self.exchange.secret
        if "PRIVATE KEY" in secret:
            return str(self.exchange.rsa(text, secret, "sha256"))
        return hmac.new(secret.encode(), text.encode(), hashlib.sha256).hexdigest()

    async def _call(self, method: str, call: Call = Call.QUERY, /, **params: Any) -> Any:
        return (await self.rest.call(method, call, category="linear", **params))["result"]

    async def _pages(self, method: str, **params: Any) -> AsyncIterator[list[Any]]:
        while (result := (await self.rest.call(method, **params))["result"])["list"]:
            yield result["list"]
            params["cursor"] = result.get("nextPageCursor")
            if not params["cursor"] or len(result["list"]) < params["limit"]:
                return

    async def _log_back_to(self, first_ms: int, **span: int) -> list[Any]:
        """At least one page."""
        rows: list[Any] = []
        async for page in self._pages("privateGetV5AccountTransactionLog", limit=50, **span):
            rows += page
            if int(page[-1]["transactionTime"]) < first_ms:
                break
        return rows

    async def _position_rows(self, markets: Sequence[str]) -> list[Any]:
        """Only a query by name shows a flat symbol."""
        results = await for_each(lambda name: self._call("privateGetV5PositionList", symbol=name), markets)
        return [row for result in results for row in result["list"]]

    def _max_market_order(self, listed: Any) -> Any:
        return listed["info"]["lotSizeFilter"].get("maxMktOrderQty") or super()._max_market_order(listed)

    def _stream_url(self) -> str:
        return str(self.exchange.implode_hostname(self.exchange.urls["api"]["ws"]["private"]["contract"]))

    def _rest_url(self) -> str:
        return str(self.exchange.urls["api"]["private"])
