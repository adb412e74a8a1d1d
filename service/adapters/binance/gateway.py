"""Binance USD-M futures."""

import asyncio
import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tapewise.service.adapters.base.gateway import (
    INCOME_OVERLAP_NS,
    AccountModes,
    Listener,
    MarginSetting,
    VenuePosition,
)
from tapewise.service.adapters.base.limiter import Call
from tapewise.service.adapters.base.rest import Refused, decimal_text, units
from tapewise.service.adapters.binance.messages import (
    CODES,
    EVENTS,
    TIFS,
    order_news,
    payments,
    relay,
    stop_news,
)
from tapewise.service.adapters.binance.shared_gateway import FEE_COIN, PAGE, SharedGateway, answer
from tapewise.service.persistence.lifecycle import Step
from tapewise.service.persistence.records import Execution, OrderRecord, OrderStatusReport
from tapewise.service.system.tasks import until_one_ends
from tapewise.venue.messages import BUY, OrderType, Tif
from tapewise.venue.units import DAY_NS, MS_NS

_WEEK_MS = 7 * DAY_NS // MS_NS
_CREDITS = "BNFCR"


class BinanceGateway(SharedGateway):
    codes = CODES
    _trading_right = "enableFutures"
    _fills_endpoint = "fapiPrivateGetUserTrades", 5
    _open_orders_weights = 1, 40

    def unsupported_account(
        self, modes: AccountModes, balances: Mapping[str, float], currency: str
    ) -> str | None:
        if balances.get(_CREDITS):
            return (
                f"the account is a credits account, with its wallet in {_CREDITS}, which tapewise cannot "
                f"trade. Use an account whose margin is {currency}"
            )
        return super().unsupported_account(modes, balances, currency)

    async def account_modes(self, markets: Sequence[str]) -> AccountModes:
        reply = await self.rest.call("fapiPrivateGetAccountConfig", Call.QUERY, 5)
        flags = (str(reply[name]).lower() == "true" for name in ("dualSidePosition", "multiAssetsMargin"))
        return AccountModes(*flags)

    async def margin_settings(self, markets: Sequence[str]) -> dict[str, MarginSetting]:
        return {
            row["symbol"]: MarginSetting(float(row["leverage"]), row["marginType"].upper() == "ISOLATED")
            for row in await self._rows("fapiPrivateGetSymbolConfig", 5)
            if row["symbol"] in markets
        }

    async def set_leverage(self, market: str, leverage: float) -> None:
        await self.rest.call("fapiPrivatePostLeverage", symbol=market, leverage=f"{leverage:g}")

    async def set_margin_mode(self, market: str, is_isolated: bool) -> None:
        kind = "ISOLATED" if is_isolated else "CROSSED"
        await self.rest.call("fapiPrivatePostMarginType", symbol=market, marginType=kind)

    async def price_fees(self, currency: str) -> None:
        reply = await self.rest.call("fapiPublicGetPremiumIndex", symbol=FEE_COIN + currency)
        self._fee_prices = {FEE_COIN: float(reply["markPrice"])}

    async def place(self, order: OrderRecord) -> OrderStatusReport:
        if order.is_stop:
            return await self._place_stop(order)
        terms = {"type": "MARKET"}
        if order.type == OrderType.LIMIT:
            terms = {
                "type": "LIMIT",
                "price": decimal_text(order.price),
                "timeInForce": TIFS[Tif(order.tif)],
            }
        if order.reduce_only:
            terms["reduceOnly"] = "true"
        reply = await self._send_order("fapiPrivatePostOrder", order, terms)
        return answer(reply, order_news)

    async def cancel(self, order: OrderRecord) -> OrderStatusReport | None:
        if order.is_stop:  # the reply names no state
            await self.rest.call("fapiPrivateDeleteAlgoOrder", Call.CANCEL, clientAlgoId=order.client_id)
            return None
        which = {"symbol": order.market, "origClientOrderId": order.client_id}
        return answer(await self.rest.call("fapiPrivateDeleteOrder", Call.CANCEL, **which), order_news)

    async def find(
        self, market: str, client_id: str | None, venue_id: str | None
    ) -> OrderStatusReport | None:
        which = {"origClientOrderId": client_id} if client_id else {"orderId": venue_id}
        row = await self.rest.call_if_known("fapiPrivateGetOrder", symbol=market, **which)
        return None if row is None else order_news(row)

    async def find_stop(self, order: OrderRecord) -> OrderStatusReport | None:
        row = await self.rest.call_if_known("fapiPrivateGetAlgoOrder", clientAlgoId=order.client_id)
        return None if row is None else await self._with_its_order(stop_news(row))

    async def open_orders(self, markets: Sequence[str], currency: str) -> list[OrderStatusReport]:
        orders = await self._open("fapiPrivateGetOpenOrders", markets)
        return [
            *map(order_news, orders),
            *map(stop_news, await self._open("fapiPrivateGetOpenAlgoOrders", markets)),
        ]

    async def income(self, markets: Collection[str], read_ns: int | None) -> tuple[list[Execution], int]:
        rows = await self._rows("fapiPrivateGetIncome", 30, limit=PAGE)  # of the last 7 days
        if len(rows) == PAGE:
            newest_ms = max(int(row["time"]) for row in rows)
            last_ms = min(self.rest.clock.now_ms() + 1000, newest_ms + _WEEK_MS)
            if read_ns is None:
                rows += await self._latest_income(newest_ms, last_ms)
            else:
                first_ms = max((read_ns - INCOME_OVERLAP_NS) // MS_NS, last_ms - 2 * _WEEK_MS)
                rows += await self._income_between(first_ms, last_ms)
        rows.sort(key=lambda row: int(row["time"]))
        return list(payments(rows, markets, self._fee_prices)), int(rows[-1]["time"]) * MS_NS if rows else 0

    async def positions(self, markets: Sequence[str], currency: str) -> dict[str, VenuePosition]:
        rows = await self._rows("fapiPrivateV3GetPositionRisk", 5)
        held = {
            row["symbol"]: VenuePosition(qty, float(row["entryPrice"]), units(row["markPrice"]))
            for row in rows
            if (qty := units(row["positionAmt"]))
        }
        return {market: held.get(market, VenuePosition()) for market in markets}

    async def balances(self) -> dict[str, float]:
        assets = (await self.rest.call("fapiPrivateV3GetAccount", Call.QUERY, 5))["assets"]
        return {asset["asset"]: float(asset["walletBalance"]) for asset in assets}

    async def cancel_all_after(self, market: str, seconds: float) -> None:
        countdown = {"symbol": market, "countdownTime": round(seconds * 1000)}
        await self.rest.call("fapiPrivatePostCountdownCancelAll", Call.SWITCH, 10, **countdown)

    async def listen(self, listener: Listener, upkeep_s: float) -> None:
        key = self.rest.secrets["listenKey"] = (await self.rest.call("fapiPrivatePostListenKey"))["listenKey"]

        async def keep_key_alive() -> None:  # ccxt extends it once only
            while True:
                await asyncio.sleep(upkeep_s)
                await self.rest.call("fapiPrivatePutListenKey")

        async def read() -> None:
            address = f"{self._stream_url()}?listenKey={key}&events={'/'.join(EVENTS)}"
            async with self.rest.socket(address) as socket:
                listener.on_connected()
                async for message in self.rest.messages(socket):
                    if message.get("e") == "listenKeyExpired":
                        raise Refused("the listen key expired")
                    relay(message, listener, self._fee_prices)

        await until_one_ends(read(), keep_key_alive())

    async def _place_stop(self, order: OrderRecord) -> OrderStatusReport:
        reply = await self.rest.call(
            "fapiPrivatePostAlgoOrder",
            Call.ORDER,
            algoType="CONDITIONAL",
            type="STOP_MARKET",
            symbol=order.market,
            side="BUY" if order.side == BUY else "SELL",
            quantity=decimal_text(order.qty),
            triggerPrice=decimal_text(order.price),
            workingType="CONTRACT_PRICE" if order.type == OrderType.STOP else "MARK_PRICE",
            reduceOnly=str(bool(order.reduce_only)).lower(),
            clientAlgoId=order.client_id,
        )
        news = stop_news(reply)
        return dataclasses.replace(news, step=Step.ACKNOWLEDGE) if reply["algoStatus"] == "NEW" else news

    async def _latest_income(self, after_ms: int, last_ms: int) -> list[Any]:
        """Backward in growing steps, as a busy account's whole week would take minutes of the budget."""
        rows: list[Any] = []
        span_ms = INCOME_OVERLAP_NS // MS_NS
        while not rows and last_ms > after_ms:
            rows = await self._income_between(max(last_ms - span_ms, after_ms), last_ms)
            last_ms, span_ms = last_ms - span_ms, 4 * span_ms
        return rows

    async def _income_between(self, first_ms: int, last_ms: int) -> list[Any]:
        """By halves, as the list has no pages, and does not say which rows a full answer leaves out."""
        rows = await self._rows("fapiPrivateGetIncome", 30, startTime=first_ms, endTime=last_ms, limit=PAGE)
        if len(rows) < PAGE or first_ms == last_ms:
            return rows
        middle_ms = min(sorted(int(row["time"]) for row in rows)[PAGE // 2], last_ms - 1)
        earlier = await self._income_between(first_ms, middle_ms)
        return earlier + await self._income_between(middle_ms + 1, last_ms)

    def _stream_url(self) -> str:
        kind = "linear" if "linear" in self.exchange.urls["api"]["ws"] else "future"  # ccxt renamed it
        return str(self.exchange.get_ws_url(kind, "private"))

    def _rest_url(self) -> str:
        return str(self.exchange.urls["api"]["fapiPrivate"])
