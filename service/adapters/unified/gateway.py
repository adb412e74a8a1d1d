"""Any other exchange, through ccxt's unified API. No error code is known here, and nothing is streamed."""

import asyncio
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import ccxt

from tapewise.service.adapters.base.gateway import AccountModes, Gateway, Listener, Listing, VenuePosition
from tapewise.service.adapters.base.limiter import Call
from tapewise.service.adapters.base.rest import Codes, Refused, units
from tapewise.service.persistence.lifecycle import Step
from tapewise.service.persistence.records import Execution, ExecutionKind, OrderRecord, OrderStatusReport
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import BUY, SELL, SIDE_NAMES, TYPE_NAMES, Reason, Tif
from tapewise.venue.units import MS_NS, SCALE

_POLL_S = 2.0
_NEEDS = "fetchOpenOrders", "fetchMyTrades", "fetchBalance"
_STEPS = {
    "open": Step.ACCEPT,
    "closed": Step.FILL,
    "canceled": Step.CANCEL,
    "expired": Step.EXPIRE,
    "rejected": Step.REJECT,
}
_TIFS: dict[int, dict[str, Any]] = {
    Tif.GTC: {},
    Tif.IOC: {"timeInForce": "IOC"},
    Tif.POST_ONLY: {"postOnly": True},
}


class UnifiedGateway(Gateway):
    codes = Codes(
        lambda body: body.get("code"), {}, bad_key=(), bad_clock=(), pauses_s={429: 10.0, 418: 120.0}
    )

    async def load_markets(self, instruments: Sequence[Instrument]) -> list[Listing]:
        exchange, venue = self.exchange, self.capabilities
        lacking = [
            need
            for need in (*_NEEDS, *["fetchPositions"] * (not venue.is_spot))
            if not exchange.has.get(need)
        ]
        if lacking or exchange.precisionMode != ccxt.TICK_SIZE:
            raise InputError(
                f"{exchange.id} cannot be traded: ccxt has no {(lacking or ['tick size'])[0]} for it"
            )
        markets = await super().load_markets(instruments)
        names = {market.name for market in markets}
        self._listed = {m["id"]: m for m in exchange.markets.values() if venue.covers(m) and m["id"] in names}
        return markets

    async def set_clock(self) -> None:
        if self.exchange.has.get("fetchTime"):
            await super().set_clock()
            self.exchange.options["timeDifference"] = self.exchange.milliseconds() - self.rest.clock.now_ms()

    async def account_modes(self, markets: Sequence[str]) -> AccountModes:
        if self.capabilities.is_spot:
            return AccountModes(is_hedged=False)
        if markets and self.exchange.has.get("fetchPositionMode"):
            return AccountModes(bool((await self._ask("fetch_position_mode", markets[0]))["hedged"]))
        return AccountModes(any(row["hedged"] for row in await self._position_rows()))

    async def place(self, order: OrderRecord) -> OrderStatusReport:
        listed, params = self._listed[order.market], {"clientOrderId": order.client_id, **_TIFS[order.tif]}
        params["maxRetriesOnFailure"] = 0
        if order.reduce_only and not self.capabilities.is_spot:
            params["reduceOnly"] = True
        kind, contracts = TYPE_NAMES[order.type], order.qty / units(listed["contractSize"] or 1)
        terms = listed["symbol"], kind, SIDE_NAMES[order.side], contracts, order.price / SCALE or None, params

        async def send() -> Any:
            try:
                return await self.exchange.create_order(*terms)
            except (ccxt.InsufficientFunds, ccxt.InvalidOrder, ccxt.BadRequest) as error:
                return error

        reply = await self.rest.attempt(send, Call.ORDER)
        if isinstance(reply, Exception):
            raise Refused(self.rest.describe(reply))
        if not reply["id"]:
            raise ValueError("the reply names no order")
        return OrderStatusReport(order.market, order.client_id, reply["id"], Step.ACKNOWLEDGE)

    async def cancel(self, order: OrderRecord) -> None:
        if order.venue_id is None:
            raise Refused("the order has no id yet", Reason.UNKNOWN_ORDER)
        symbol = self._listed[order.market]["symbol"]
        self._canceled.append(order.venue_id)
        await self.rest.attempt(lambda: self.exchange.cancel_order(order.venue_id, symbol), Call.CANCEL)

    async def find(
        self, market: str, client_id: str | None, venue_id: str | None
    ) -> OrderStatusReport | None:
        has, methods = self.exchange.has, ["fetchOpenOrders", "fetchClosedOrders", "fetchCanceledOrders"]
        if venue_id and has.get("fetchOrder") and (row := await self._order_by_id(market, venue_id)):
            return self._news(market, row)
        for method in filter(has.get, ["fetchOrders"] if has.get("fetchOrders") else methods):
            for row in await self._ask(method, market):
                if row["id"] == venue_id or (client_id and row["clientOrderId"] == client_id):
                    return self._news(market, row)
        return None

    async def open_orders(self, markets: Sequence[str], currency: str) -> list[OrderStatusReport]:
        return [self._news(m, row) for m in markets for row in await self._ask("fetch_open_orders", m)]

    async def fills(self, market: str, cursor: str | None) -> tuple[list[Execution], str | None]:
        fills = []
        for row in await self._ask("fetch_my_trades", market):
            fee, ts_ns = row["fee"] or {}, row["timestamp"] * MS_NS
            paid = float(fee.get("cost") or 0), fee.get("currency") or ""
            deal = (
                BUY if row["side"] == "buy" else SELL,
                units(row["price"]),
                self._qty(market, row["amount"]),
            )
            is_maker = row["takerOrMaker"] == "maker"
            fills.append(
                Execution(market, row["id"], ExecutionKind.FILL, ts_ns, *paid, *deal, is_maker, row["order"])
            )
        return fills, None

    async def income(self, markets: Collection[str], read_ns: int | None) -> tuple[list[Execution], int]:
        """Only funding."""
        has_funding = self.exchange.has.get("fetchFundingHistory") and not self.capabilities.is_spot
        payments = [
            Execution(market, f"funding-{ms}", ExecutionKind.FUNDING, ms * MS_NS, -row["amount"], row["code"])
            for market in (self._listed if has_funding else ())
            for row in await self._ask("fetch_funding_history", market)
            if (ms := row["timestamp"])
        ]
        return payments, max((payment.ts_ns for payment in payments), default=0)

    async def positions(self, markets: Sequence[str], currency: str) -> dict[str, VenuePosition]:
        if self.capabilities.is_spot:
            totals, listed = await self.balances(), self._listed
            return {name: VenuePosition(units(totals.get(listed[name]["base"]))) for name in markets}
        held = dict.fromkeys(markets, VenuePosition())
        for row in await self._position_rows():
            market = self.exchange.market(row["symbol"])["id"]
            if row["contracts"] and market in held:
                side = BUY if row["side"] == "long" else SELL
                held[market] = VenuePosition(side * self._qty(market, row["contracts"]), row["entryPrice"])
        return held

    async def balances(self) -> dict[str, float]:
        """Venues differ on whether a total includes unrealised PnL, so this is never compared."""
        totals = (await self.rest.attempt(self.exchange.fetch_balance))["total"]
        return {currency: float(total or 0) for currency, total in totals.items()}

    async def listen(self, listener: Listener, upkeep_s: float) -> None:
        listener.on_connected()
        while True:
            await asyncio.sleep(min(_POLL_S, upkeep_s))
            listener.on_unread_news()

    @cached_property
    def _canceled(self) -> deque[str]:
        """The latest orders that we have asked to cancel."""
        return deque(maxlen=1_000)

    async def _order_by_id(self, market: str, venue_id: str) -> Any:
        """None if it is not found so, or if ccxt wants more than an id on this exchange."""

        async def fetch() -> Any:
            with suppress(ccxt.OrderNotFound, ccxt.ArgumentsRequired, ccxt.NotSupported):
                return await self.exchange.fetch_order(venue_id, self._listed[market]["symbol"])

        return await self.rest.attempt(fetch) if market in self._listed else None

    async def _ask(self, method: str, market: str) -> Any:
        if market not in self._listed:
            raise Refused(f"{market} is not listed")
        return await self.rest.attempt(lambda: getattr(self.exchange, method)(self._listed[market]["symbol"]))

    async def _position_rows(self) -> Any:
        symbols = [listed["symbol"] for listed in self._listed.values()]
        return await self.rest.attempt(lambda: self.exchange.fetch_positions(symbols))

    def _qty(self, market: str, contracts: float | None) -> int:
        return units((contracts or 0) * (self._listed[market]["contractSize"] or 1))

    def _news(self, market: str, row: Any) -> OrderStatusReport:
        step, filled = _STEPS.get(row["status"], Step.ACKNOWLEDGE), self._qty(market, row["filled"])
        if step == Step.CANCEL and row["id"] not in self._canceled:  # how some venues end what cannot stand
            step = Step.EXPIRE if row["reduceOnly"] else Step.REJECT if row["postOnly"] else step
        reason = Reason.VENUE_REFUSED if step == Step.REJECT else Reason.NONE
        terms = BUY if row["side"] == "buy" else SELL, units(row["price"]), self._qty(market, row["amount"])
        return OrderStatusReport(
            market, row["clientOrderId"] or "", row["id"], step, filled, 0, reason, False, *terms
        )

    def _rest_url(self) -> str:
        urls = self.exchange.urls["api"]
        return str(urls if isinstance(urls, str) else next(u for u in urls.values() if isinstance(u, str)))
