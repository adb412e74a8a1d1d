"""Binance spot."""

import asyncio
from collections.abc import Collection, Sequence
from typing import Any

from tapewise.service.adapters.base.gateway import AccountModes, Listener, VenuePosition
from tapewise.service.adapters.base.limiter import Call
from tapewise.service.adapters.base.rest import OutcomeUnknown, Refused, decimal_text, units
from tapewise.service.adapters.binance.shared_gateway import FEE_COIN, SharedGateway, answer
from tapewise.service.adapters.binance.spot.messages import CODES, STOP_TYPE, order_news, reason_for, relay
from tapewise.service.persistence.records import Execution, OrderRecord, OrderStatusReport
from tapewise.venue.messages import BUY, OrderType, Tif
from tapewise.venue.units import SCALE


class SpotGateway(SharedGateway):
    codes = CODES
    _trading_right = "enableSpotAndMarginTrading"
    _fills_endpoint = "privateGetMyTrades", 20
    _open_orders_weights = 6, 80

    async def account_modes(self, markets: Sequence[str]) -> AccountModes:
        return AccountModes(is_hedged=False)

    async def price_fees(self, currency: str) -> None:
        reply = await self.rest.call("publicGetTickerPrice", Call.QUERY, 2, symbol=FEE_COIN + currency)
        self._fee_prices = {FEE_COIN: float(reply["price"])}

    async def place(self, order: OrderRecord) -> OrderStatusReport:
        return answer(await self._send("privatePostOrder", order), order_news)

    def can_replace(self, market: str) -> bool:
        return bool(self._listed(market).get("info", {}).get("cancelReplaceAllowed"))

    async def replace(
        self, old: OrderRecord, new: OrderRecord
    ) -> tuple[OrderStatusReport, OrderStatusReport]:
        which = {"cancelReplaceMode": "STOP_ON_FAILURE", "cancelOrigClientOrderId": old.client_id}
        reply = await self._send("privatePostOrderCancelReplace", new, **which)
        return answer(reply["cancelResponse"], order_news), answer(reply["newOrderResponse"], order_news)

    async def cancel(self, order: OrderRecord) -> OrderStatusReport:
        which = {"symbol": order.market, "origClientOrderId": order.client_id}
        return answer(await self.rest.call("privateDeleteOrder", Call.CANCEL, **which), order_news)

    async def find(
        self, market: str, client_id: str | None, venue_id: str | None
    ) -> OrderStatusReport | None:
        which = {"orderId": venue_id} if venue_id else {"origClientOrderId": client_id}  # the surer first
        row = await self.rest.call_if_known("privateGetOrder", 4, symbol=market, **which)
        return None if row is None else order_news(row | {"origClientOrderId": client_id})

    async def open_orders(self, markets: Sequence[str], currency: str) -> list[OrderStatusReport]:
        return list(map(order_news, await self._open("privateGetOpenOrders", markets)))

    async def income(self, markets: Collection[str], read_ns: int | None) -> tuple[list[Execution], int]:
        """No one list has all that moves a balance. What the stream misses, the audit finds."""
        return [], 0

    async def positions(self, markets: Sequence[str], currency: str) -> dict[str, VenuePosition]:
        held = await self._holdings()
        coins = {name: self._listed(name).get("baseId", name.removesuffix(currency)) for name in markets}
        return {name: VenuePosition(held.get(coin, 0)) for name, coin in coins.items()}

    async def balances(self) -> dict[str, float]:
        return {asset: amount / SCALE for asset, amount in (await self._holdings()).items()}

    async def listen(self, listener: Listener, upkeep_s: float) -> None:
        exchange = self.exchange
        async with (
            self.rest.socket(exchange.urls["api"]["ws"]["ws-api"]["spot"]) as socket,
            asyncio.timeout(exchange.timeout / 1000) as deadline,
        ):
            request = {"method": "userDataStream.subscribe.signature", "params": exchange.sign_params({})}
            await socket.send_json({"id": "account", **request})
            async for message in self.rest.messages(socket):
                if error := message.get("error"):
                    if error["code"] in CODES.bad_clock:
                        self.rest.clock_was_refused.set()
                    raise Refused(f"the stream refused the subscription: {error['msg']}")
                if "result" in message:
                    deadline.reschedule(None)
                    listener.on_connected()
                else:
                    relay(message.get("event", message), listener, self._fee_prices)

    async def _send(self, method: str, order: OrderRecord, **more: str) -> Any:
        terms, price = {"type": "MARKET"}, decimal_text(order.price)
        if order.is_stop:
            terms = {"type": STOP_TYPE, "stopPrice": price}
        elif order.type == OrderType.LIMIT and order.tif == Tif.POST_ONLY:
            terms = {"type": "LIMIT_MAKER", "price": price}
        elif order.type == OrderType.LIMIT:
            terms = {"type": "LIMIT", "price": price, "timeInForce": Tif(order.tif).name}
        try:
            return await self._send_order(method, order, terms | more)
        except Refused as refusal:
            if "Duplicate order" in str(refusal):  # then an order of that id is working
                raise OutcomeUnknown(str(refusal)) from None
            refusal.reason = reason_for(refusal, order.side == BUY)
            raise

    async def _holdings(self) -> dict[str, int]:
        """With what orders have locked."""
        reply = await self.rest.call("privateGetAccount", Call.QUERY, 20, omitZeroBalances="true")
        return {row["asset"]: units(row["free"]) + units(row["locked"]) for row in reply["balances"]}

    def _listed(self, market: str) -> dict[str, Any]:
        """Empty for one that the venue has dropped."""
        return next((each for each in self.exchange.markets_by_id.get(market, ()) if each["spot"]), {})

    def _rest_url(self) -> str:
        return str(self.exchange.urls["api"]["private"])
