"""Binance spot's endpoints for orders, fills and balances."""

from tapewise.replay.exchange.binance.spot import shapes
from tapewise.replay.exchange.binance.trading import CLIENT_ID, MAX_OPEN_ORDERS, page
from tapewise.replay.exchange.figures import fee_rates
from tapewise.replay.exchange.gateway import ApiCall, Endpoints, Route
from tapewise.replay.exchange.records import ExchangeOrder, Fill
from tapewise.replay.exchange.wire import DAY_MS, BadParameter, Json, Refusal, ms
from tapewise.replay.source import UNITS
from tapewise.venue.messages import BUY, NO_PRICE, SELL, OrderType, Reason, Tif

MAX_STOPS = 5
ORDER_TYPES = "LIMIT", "LIMIT_MAKER", "MARKET", "STOP_LOSS"
_TIFS = {"GTC": Tif.GTC, "IOC": Tif.IOC}


class SpotTrading(Endpoints):
    def routes(self) -> list[Route]:
        return [
            Route("POST", "/api/v3/order", self._place, "signed", "order"),
            Route("POST", "/api/v3/order/cancelReplace", self._replace, "signed", "order"),
            Route("DELETE", "/api/v3/order", self._cancel, "signed", "cancel"),
            Route("DELETE", "/api/v3/openOrders", self._cancel_all, "signed", "cancel"),
            Route("GET", "/api/v3/order", self._query, "signed", weight=4),
            Route(
                "GET", "/api/v3/openOrders", self._open, "signed", weight=lambda p: 6 if "symbol" in p else 80
            ),
            Route("GET", "/api/v3/allOrders", self._all, "signed", weight=20),
            Route("GET", "/api/v3/myTrades", self._fills, "signed", weight=20),
            Route("GET", "/api/v3/account", self._account, "signed", weight=20),
        ]

    async def _place(self, call: ApiCall) -> Json:
        return await self._admit(call, self._read_order(call))

    async def _admit(self, call: ApiCall, order: ExchangeOrder) -> Json:
        usual = "ACK" if order.stop_type or order.tif == Tif.POST_ONLY else "FULL"
        kind = call.parameters.choice("newOrderRespType", ("ACK", "RESULT", "FULL"), usual)
        working = self._ledger.working_in(order.symbol)
        if order.client_id and any(each.client_id == order.client_id for each in working):
            raise shapes.refusal_for(Reason.DUPLICATE_ORDER_ID)  # only among open orders
        if len(working) >= MAX_OPEN_ORDERS:
            raise shapes.refusal_for(Reason.TOO_MANY_ORDERS)
        if order.stop_type and sum(each.is_waiting for each in working) >= MAX_STOPS:
            raise Refusal(-1013, "Filter failure: MAX_NUM_ALGO_ORDERS")
        awaits_end = order.type == OrderType.MARKET or order.tif == Tif.IOC

        def is_answerable() -> bool:
            return order.is_done or (order.state == "open" and not awaits_end)

        if not await self._gateway.place(call, order, is_answerable):
            raise shapes.refusal_for(order.reason)
        reply = shapes.order_reply(order)
        if kind == "ACK":
            return {
                name: reply[name]
                for name in ("symbol", "orderId", "orderListId", "clientOrderId", "transactTime")
            }
        fills = self._fills_of(order.symbol, order.order_id) if order.filled else []
        return reply | ({"fills": list(map(shapes.reply_fill, fills))} if kind == "FULL" else {})

    def _read_order(self, call: ApiCall) -> ExchangeOrder:
        given, listing = call.parameters, self._gateway.listing(call)
        if given.text("side") not in ("BUY", "SELL"):
            raise Refusal(-1117, "Invalid side.")
        if (kind := given.text("type")) not in ORDER_TYPES:
            raise Refusal(-1116, "Invalid orderType.")
        if (client_id := given.get("newClientOrderId", "")) and not CLIENT_ID.fullmatch(client_id):
            raise BadParameter("newClientOrderId")
        needed = {
            "LIMIT": ["price", "timeInForce"],
            "LIMIT_MAKER": ["price"],
            "STOP_LOSS": ["stopPrice"],
        }.get(kind, [])
        if needless := (
            given.keys() & {"price", "timeInForce", "stopPrice", "reduceOnly", "icebergQty"}
        ) - set(needed):
            raise Refusal(-1106, f"Parameter '{min(needless)}' sent when not required.")
        tif = (
            Tif.POST_ONLY
            if kind == "LIMIT_MAKER"
            else _TIFS[given.choice("timeInForce", _TIFS, None if kind == "LIMIT" else "GTC")]
        )
        if kind == "MARKET" and "quoteOrderQty" in given and listing.last_price:
            qty = (
                max(given.units("quoteOrderQty") * UNITS // listing.last_price // listing.lot, 1)
                * listing.lot
            )
        else:
            qty = given.units("quantity")
        side, price = BUY if given["side"] == "BUY" else SELL, given.units(needed[0]) if needed else NO_PRICE
        stop_type = OrderType.STOP if kind == "STOP_LOSS" else None
        return ExchangeOrder(client_id, listing.name, side, price, qty, tif, stop_type=stop_type)

    async def _replace(self, call: ApiCall) -> Json:
        call.parameters.choice("cancelReplaceMode", ["STOP_ON_FAILURE"])
        order, result = self._read_order(call), Json(cancelResult="FAILURE", newOrderResult="NOT_ATTEMPTED")
        try:
            result["cancelResponse"] = await self._end(
                call, self._find(call, "cancelOrderId", "cancelOrigClientOrderId")
            )
            result |= {"cancelResult": "SUCCESS", "newOrderResult": "FAILURE"}
            result |= {"newOrderResponse": await self._admit(call, order), "newOrderResult": "SUCCESS"}
        except Refusal as refusal:
            cause, was_canceled = {"code": refusal.code, "msg": refusal.message}, "cancelResponse" in result
            if was_canceled:
                failure = Refusal(-2021, "Order cancel-replace partially failed.", 409)
            else:
                failure = Refusal(-2022, "Order cancel-replace failed.")
            failure.data = result | {"newOrderResponse" if was_canceled else "cancelResponse": cause}
            raise failure from None
        return result

    async def _cancel(self, call: ApiCall) -> Json:
        return await self._end(call, self._find(call))

    async def _end(self, call: ApiCall, order: ExchangeOrder | None) -> Json:
        refusal = await self._gateway.cancel(call, order) if order else Reason.UNKNOWN_ORDER
        if order is None or refusal or (order.is_done and order.state != "canceled"):
            raise shapes.refusal_for(refusal or Reason.UNKNOWN_ORDER)
        return shapes.cancel_reply(order)

    async def _cancel_all(self, call: ApiCall) -> list[Json]:
        if not (orders := await self._gateway.cancel_all(self._gateway.listing(call).name)):
            raise shapes.refusal_for(Reason.UNKNOWN_ORDER)
        return list(map(shapes.cancel_reply, orders))

    def _query(self, call: ApiCall) -> Json:
        if (order := self._find(call)) is None:
            raise Refusal(-2013, "Order does not exist.")
        return shapes.order_row(order)

    def _find(
        self, call: ApiCall, by_id: str = "orderId", by_name: str = "origClientOrderId"
    ) -> ExchangeOrder | None:
        given, ledger = call.parameters, self._ledger
        order = (
            ledger.orders.get(given.integer(by_id))
            if by_id in given
            else ledger.latest_with(given.text(by_name))
        )
        return next(ledger.visible([order], self._gateway.listing(call).name), None)

    def _open(self, call: ApiCall) -> list[Json]:
        orders = self._ledger.visible(self._ledger.working.values(), self._gateway.symbol(call))
        return list(map(shapes.order_row, orders))

    def _all(self, call: ApiCall) -> list[Json]:
        orders = self._ledger.visible(self._ledger.orders.values(), self._gateway.listing(call).name)
        rows = [(order.order_id, order.created_ns, order) for order in orders]
        return list(map(shapes.order_row, page(call, rows, "orderId", self._core.now_ns, _longest_ms(call))))

    def _fills(self, call: ApiCall) -> list[Json]:
        fills = self._fills_of(self._gateway.listing(call).name, call.parameters.integer("orderId", 0))
        rows = [(fill.fill_id, fill.ts_ns, fill) for fill in fills]
        return list(map(shapes.user_trade, page(call, rows, "fromId", self._core.now_ns, _longest_ms(call))))

    def _fills_of(self, symbol: str, order_id: int) -> list[Fill]:
        return [f for f in self._ledger.fills if f.symbol == symbol and order_id in (0, f.order.order_id)]

    def _account(self, call: ApiCall) -> Json:
        maker, taker = fee_rates(self._core)
        rates = {"maker": maker, "taker": taker, "buyer": 0, "seller": 0}
        rows = [
            dict(zip(("asset", "free", "locked"), each, strict=True)) for each in shapes.balances(self._core)
        ]
        omits_zeros = call.parameters.flag("omitZeroBalances")
        return {
            **{f"{name}Commission": round(rate * 10_000) for name, rate in rates.items()},
            "commissionRates": {name: shapes.amount(rate * UNITS) for name, rate in rates.items()},
            **dict.fromkeys(("canTrade", "canWithdraw", "canDeposit"), True),
            **dict.fromkeys(("brokered", "requireSelfTradePrevention", "preventSor"), False),
            "updateTime": ms(self._core.now_ns),
            "accountType": "SPOT",
            "balances": [
                row for row in rows if not omits_zeros or float(row["free"]) or float(row["locked"])
            ],
            "permissions": ["SPOT"],
            "uid": 7654321,
        }


def _longest_ms(call: ApiCall) -> int:
    """A query with both ends spans a day at most."""
    return DAY_MS if call.parameters.keys() >= {"startTime", "endTime"} else 36_500 * DAY_MS
