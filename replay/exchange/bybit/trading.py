"""Bybit's endpoints for orders and fills."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from tapewise.replay.exchange.bybit import shapes
from tapewise.replay.exchange.bybit.gateway import linear, listed
from tapewise.replay.exchange.gateway import ApiCall, Endpoints, Route
from tapewise.replay.exchange.records import ExchangeOrder
from tapewise.replay.exchange.wire import DAY_MS, BadParameter, Json, Refusal, ms
from tapewise.venue.messages import BUY, NO_PRICE, SELL, Reason, Tif
from tapewise.venue.units import DAY_NS

T = TypeVar("T")
_MAX_OPEN_ORDERS = _RECENT_CLOSED_ORDERS = 500
_MAX_STOPS = 10
_CLIENT_ID = re.compile(r"[A-Za-z0-9_-]{0,36}")


class Trading(Endpoints):
    def routes(self) -> list[Route]:
        return [
            Route("POST", "/v5/order/create", self._place, "signed", "order"),
            Route("POST", "/v5/order/cancel", self._cancel, "signed", "cancel"),
            Route("POST", "/v5/order/cancel-all", self._cancel_all, "signed", "cancel"),
            Route("GET", "/v5/order/realtime", self._recent, "signed"),
            Route("GET", "/v5/order/history", self._history, "signed"),
            Route("GET", "/v5/execution/list", self._fills, "signed"),
        ]

    async def _place(self, call: ApiCall) -> Json:
        """The reply only acknowledges. What became of the order comes on the stream."""
        order = self._read_order(call)
        earlier = self._ledger.latest_with(order.client_id)
        if earlier and earlier.exists:
            raise shapes.refusal_for(Reason.DUPLICATE_ORDER_ID)
        if len(self._ledger.working_in(order.symbol)) >= _MAX_OPEN_ORDERS:
            raise shapes.refusal_for(Reason.TOO_MANY_ORDERS)
        if order.stop_type and sum(o.is_waiting for o in self._ledger.working_in(order.symbol)) >= _MAX_STOPS:
            raise Refusal(110009, "The number of stop orders exceeds the maximum allowable limit")
        if not await self._gateway.place(call, order, lambda: order.state != "in_transit"):
            if order.reason == Reason.WOULD_TRIGGER:
                code, way = (110092, "Rising") if order.side == BUY else (110093, "Falling")
                raise Refusal(code, f"expect {way}, but the trigger price has been passed")
            raise shapes.refusal_for(order.reason)
        return _ids(order)

    def _read_order(self, call: ApiCall) -> ExchangeOrder:
        linear(call)
        given, listing = call.parameters, self._gateway.listing(call)
        if self._site.is_hedged or given.integer("positionIdx", 0):
            raise Refusal(10001, "position idx not match position mode")
        client_id = given.get("orderLinkId", "")
        if not _CLIENT_ID.fullmatch(client_id):
            raise BadParameter("orderLinkId")
        if unsupported := given.keys() & {"stopLoss", "takeProfit"}:
            raise BadParameter(min(unsupported))
        side = BUY if given.choice("side", ("Buy", "Sell")) == "Buy" else SELL
        price, tif = NO_PRICE, Tif.GTC
        if given.choice("orderType", ("Market", "Limit")) == "Limit":
            price, tif = given.units("price"), shapes.TIFS[given.choice("timeInForce", shapes.TIFS, "GTC")]
        order = ExchangeOrder(
            client_id, listing.name, side, price, given.units("qty"), tif, given.flag("reduceOnly")
        )
        order.is_canceled_if_crossing = True
        if "triggerPrice" in given:
            if price or given.integer("triggerDirection") != shapes.trigger_direction(order):
                raise Refusal(10001, "params error: of conditional orders, only stop-market is served")
            order.price = given.units("triggerPrice")
            order.stop_type = shapes.TRIGGERS[given.choice("triggerBy", shapes.TRIGGERS, "LastPrice")]
        return order

    async def _cancel(self, call: ApiCall) -> Json:
        self._gateway.listing(call)
        if not call.parameters.keys() & {"orderId", "orderLinkId"}:
            raise BadParameter("orderId")
        order = next(iter(self._matching(call, ())), None)
        if order is None:
            raise shapes.refusal_for(Reason.UNKNOWN_ORDER)
        if refusal := await self._gateway.cancel(call, order):
            raise shapes.refusal_for(refusal)
        return _ids(order)

    async def _cancel_all(self, call: ApiCall) -> Json:
        orders = await self._gateway.cancel_all(self._symbol(call), _filter_of(call))
        return {"list": [_ids(order) for order in orders], "success": "1"}

    def _recent(self, call: ApiCall) -> Json:
        """Open orders. Asked for by id, or with openOnly=1, also the last 500 that have closed."""
        given = call.parameters
        if not given.keys() & {"symbol", "baseCoin", "settleCoin", "orderId", "orderLinkId"}:
            raise BadParameter("symbol or settleCoin")
        closed = self._ledger.recently_ended(_RECENT_CLOSED_ORDERS)
        wanted = closed if given.integer("openOnly", 0) else list(self._ledger.working.values())
        orders = [order for order in self._matching(call, wanted) if not order.is_done or order in closed]
        orders = list(filter(_filter_of(call), orders))
        return page(call, ((order.order_id, order) for order in orders), shapes.order_row, 20, 50)

    def _history(self, call: ApiCall) -> Json:
        """Closed orders. One that ended with no fill is kept for a day."""
        span, status = self._span(call), call.parameters.get("orderStatus")
        since_ns = self._core.now_ns - DAY_NS
        rows = (
            (order.order_id, order)
            for order in self._matching(call, self._ledger.orders.values())
            if order.is_done and (order.filled or order.updated_ns > since_ns)
            if ms(order.created_ns) in span and status in (None, shapes.status(order))
        )
        return page(call, rows, shapes.order_row, 20, 50)

    def _fills(self, call: ApiCall) -> Json:
        given, symbol, span = call.parameters, self._symbol(call), self._span(call)
        rows = (
            (fill.fill_id, fill)
            for fill in self._ledger.listed_money()[0]
            if symbol in (None, fill.symbol) and ms(fill.ts_ns) in span
            if given.get("execType") in (None, shapes.execution_type(fill))
            if given.get("orderLinkId") in (None, fill.order.client_id)
            if "orderId" not in given or given["orderId"] == shapes.uuid(fill.order.order_id)
        )
        return page(call, rows, shapes.execution_row, 50, 100)

    def _symbol(self, call: ApiCall) -> str | None:
        linear(call)
        return self._gateway.symbol(call)

    def _matching(self, call: ApiCall, otherwise: Iterable[ExchangeOrder]) -> list[ExchangeOrder]:
        """The order whose id the call gives, if it gives one."""
        given = call.parameters
        orders: Iterable[ExchangeOrder | None] = otherwise
        if given.get("orderId"):
            orders = [self._ledger.orders.get(shapes.order_number(given["orderId"]))]
        elif given.get("orderLinkId"):
            orders = [self._ledger.latest_with(given["orderLinkId"])]
        return list(self._ledger.visible(orders, self._symbol(call)))

    def _span(self, call: ApiCall) -> range:
        too_long = Refusal(10001, "The time range between startTime and endTime cannot exceed 7 days.")
        return call.parameters.span_ms(self._core.now_ns, 7 * DAY_MS, too_long)


def page(
    call: ApiCall, rows: Iterable[tuple[int, T]], shape: Callable[[T], Json], usual: int, most: int
) -> Json:
    """Of (id, item) rows, newest first. The last page is the one that comes empty."""
    limit = min(call.parameters.integer("limit", usual, least=1), most)
    before = call.parameters.integer("cursor", 2**62)
    found = sorted((row for row in rows if row[0] < before), key=lambda row: -row[0])[:limit]
    return listed([shape(item) for _, item in found], str(found[-1][0]) if found else "")


def _filter_of(call: ApiCall) -> Callable[[ExchangeOrder], bool]:
    wanted = call.parameters.get("orderFilter")
    return lambda order: wanted in (None, "StopOrder" if order.stop_type else "Order")


def _ids(order: ExchangeOrder) -> Json:
    return {"orderId": shapes.uuid(order.order_id), "orderLinkId": order.client_id}
