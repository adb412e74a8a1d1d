"""Binance's endpoints for orders and fills."""

import re
from collections.abc import Iterable
from typing import TypeVar

from tapewise.replay.exchange.binance import shapes
from tapewise.replay.exchange.gateway import ApiCall, Endpoints, Route
from tapewise.replay.exchange.records import ExchangeOrder
from tapewise.replay.exchange.wire import DAY_MS, Json, Refusal, ms
from tapewise.venue.messages import BUY, NO_PRICE, SELL, Reason, Tif
from tapewise.venue.units import DAY_NS

T = TypeVar("T")
MAX_OPEN_ORDERS = 200
CLIENT_ID = re.compile(r"[.A-Z:/a-z0-9_-]{1,36}")
_VENUES_CLIENT_ID = re.compile(r"(?:settlement_)?auto(?:close-)?([0-9]{7,19})")
_ALGO_TYPES = ("STOP", "STOP_MARKET", "TAKE_PROFIT", "TAKE_PROFIT_MARKET", "TRAILING_STOP_MARKET")


class Trading(Endpoints):
    def routes(self) -> list[Route]:
        return [
            Route("POST", "/fapi/v1/order", self._place, "signed", "order", 0),
            Route("DELETE", "/fapi/v1/order", self._cancel, "signed", "cancel"),
            Route("DELETE", "/fapi/v1/allOpenOrders", self._cancel_all, "signed", "cancel"),
            Route("POST", "/fapi/v1/countdownCancelAll", self._count_down, "signed", weight=10),
            Route("GET", "/fapi/v1/order", self._query, "signed"),
            Route(
                "GET",
                "/fapi/v1/openOrders",
                self._open,
                "signed",
                weight=lambda p: 1 if "symbol" in p else 40,
            ),
            Route("GET", "/fapi/v1/allOrders", self._all, "signed", weight=5),
            Route("GET", "/fapi/v1/userTrades", self._fills, "signed", weight=5),
        ]

    async def _place(self, call: ApiCall) -> Json:
        order = self._read_order(call)
        wants_result = call.parameters.choice("newOrderRespType", ("ACK", "RESULT"), "ACK") == "RESULT"
        working = [each for each in self._ledger.working_in(order.symbol) if not each.stop_type]
        if order.client_id and any(each.client_id == order.client_id for each in working):
            raise shapes.refusal_for(Reason.DUPLICATE_ORDER_ID)  # only among open orders
        if len(working) >= MAX_OPEN_ORDERS:
            raise shapes.refusal_for(Reason.TOO_MANY_ORDERS)
        awaits_end = wants_result and (order.is_market or order.tif == Tif.IOC)

        def is_answerable() -> bool:
            return order.is_done or (order.state == "open" and not awaits_end)

        if not await self._gateway.place(call, order, is_answerable):
            raise shapes.refusal_for(order.reason)
        acknowledgement = {"status": "NEW", "executedQty": "0", "cumQty": "0"}
        return shapes.order_reply(order) | ({} if wants_result else acknowledgement)

    def _read_order(self, call: ApiCall) -> ExchangeOrder:
        given, listing = call.parameters, self._gateway.listing(call)
        if given.text("side") not in ("BUY", "SELL"):
            raise Refusal(-1117, "Invalid side.")
        if given.text("type") in _ALGO_TYPES:
            raise Refusal(-4120, "Order type not supported for this endpoint.")
        if given["type"] not in ("MARKET", "LIMIT"):
            raise Refusal(-1116, "Invalid orderType.")
        if self._site.is_hedged or given.get("positionSide", "BOTH") != "BOTH":
            raise Refusal(-4061, "Order's position side does not match user's setting.")
        client_id = given.get("newClientOrderId", "")
        if client_id and not CLIENT_ID.fullmatch(client_id):
            raise Refusal(-4015, "Client order id is not valid.")
        price, tif = NO_PRICE, Tif.GTC
        if given["type"] == "LIMIT":
            if given.text("timeInForce") not in shapes.TIFS:
                raise Refusal(-1115, "Invalid timeInForce.")
            price, tif = given.units("price"), shapes.TIFS[given["timeInForce"]]
        elif needless := given.keys() & {"price", "timeInForce"}:
            raise Refusal(-1106, f"Parameter '{min(needless)}' sent when not required.")
        side = BUY if given["side"] == "BUY" else SELL
        return ExchangeOrder(
            client_id, listing.name, side, price, given.units("quantity"), tif, given.flag("reduceOnly")
        )

    async def _cancel(self, call: ApiCall) -> Json:
        order = self._find(call)
        if order is None:
            raise shapes.refusal_for(Reason.UNKNOWN_ORDER)
        refusal = await self._gateway.cancel(call, order)
        if refusal or (order.is_done and order.state != "canceled"):
            raise shapes.refusal_for(refusal or Reason.UNKNOWN_ORDER)
        return shapes.order_reply(order)

    async def _cancel_all(self, call: ApiCall) -> Json:
        await self._gateway.cancel_all(self._gateway.listing(call).name, lambda order: not order.stop_type)
        return {"code": 200, "msg": "The operation of cancel all open order is done."}

    def _count_down(self, call: ApiCall) -> Json:
        """Binance does not say whether it spares stops, so here it does not."""
        symbol = self._gateway.listing(call).name
        countdown_ms = call.parameters.integer("countdownTime", most=365 * DAY_MS)
        timer = f"countdown {symbol}"
        self._site.cancel_timer(timer)
        if countdown_ms:
            self._site.set_timer(timer, countdown_ms / 1_000, lambda: self._core.cancel_all(symbol))
        return {"symbol": symbol, "countdownTime": str(countdown_ms)}

    def _query(self, call: ApiCall) -> Json:
        order = self._find(call)
        if order is None:
            raise Refusal(-2013, "Order does not exist.")
        return shapes.order_row(order)

    def _find(self, call: ApiCall) -> ExchangeOrder | None:
        given, symbol = call.parameters, self._gateway.listing(call).name
        if "orderId" in given:
            order = self._ledger.orders.get(given.integer("orderId"))
        elif made := _VENUES_CLIENT_ID.fullmatch(given.text("origClientOrderId")):
            order = self._ledger.latest_with(made[0]) or self._ledger.orders.get(int(made[1]))
        else:
            order = self._ledger.latest_with(given["origClientOrderId"])
        return next(iter(self._remembered([order], symbol)), None)

    def _remembered(self, orders: Iterable[ExchangeOrder | None], symbol: str) -> list[ExchangeOrder]:
        """An order that ended with no fill is forgotten after three days."""
        since_ns = self._core.now_ns - 3 * DAY_NS
        found = (order for order in self._ledger.visible(orders, symbol) if not order.is_waiting)
        return [order for order in found if order.filled or not order.is_done or order.created_ns > since_ns]

    def _open(self, call: ApiCall) -> list[Json]:
        orders = self._ledger.visible(self._ledger.working.values(), self._gateway.symbol(call))
        return [shapes.order_row(order) for order in orders if not order.is_waiting]

    def _all(self, call: ApiCall) -> list[Json]:
        orders = self._remembered(self._ledger.orders.values(), self._gateway.listing(call).name)
        rows = ((order.order_id, order.created_ns, order) for order in orders)
        return [shapes.order_row(order) for order in page(call, rows, "orderId", self._core.now_ns)]

    def _fills(self, call: ApiCall) -> list[Json]:
        symbol, order_id = self._gateway.listing(call).name, call.parameters.integer("orderId", 0)
        rows = (
            (fill.fill_id, fill.ts_ns, fill)
            for fill in self._ledger.fills
            if fill.symbol == symbol and fill.kind != "funding" and order_id in (0, fill.order.order_id)
        )
        return [shapes.user_trade(fill) for fill in page(call, rows, "fromId", self._core.now_ns)]


def page(
    call: ApiCall, rows: Iterable[tuple[int, int, T]], id_name: str, now_ns: int, longest_ms: int = 7 * DAY_MS
) -> list[T]:
    """Of (id, time, item) rows: the first from an id or a start time on, or else the latest. Oldest first."""
    given = call.parameters
    limit = given.integer("limit", 500, 1, 1_000)
    if id_name in given:
        if id_name == "fromId" and given.keys() & {"startTime", "endTime"}:
            raise Refusal(-1128, "Combination of optional parameters invalid.")
        first_id = given.integer(id_name)
        return [item for row_id, _, item in rows if row_id >= first_id][:limit]
    too_long = Refusal(-1127, "The interval between startTime and endTime is too long.")
    span = given.span_ms(now_ns, longest_ms, too_long)
    found = [item for _, ts_ns, item in rows if ms(ts_ns) in span]
    return found[:limit] if "startTime" in given else found[-limit:]
