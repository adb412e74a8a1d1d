"""Binance's stops. They have their own ids, endpoints and events, and a trigger makes an ordinary order."""

from tapewise.replay.exchange.binance import shapes
from tapewise.replay.exchange.binance.trading import CLIENT_ID, page
from tapewise.replay.exchange.gateway import ApiCall, Endpoints, Route
from tapewise.replay.exchange.records import ExchangeOrder
from tapewise.replay.exchange.wire import BadParameter, Json, Refusal, decimal, money, ms
from tapewise.venue.messages import BUY, SELL, OrderType, Reason

_MAX_STOPS = 200  # in all symbols
_ID_OFFSET = 10**15
_TRIGGERS = {"CONTRACT_PRICE": OrderType.STOP, "MARK_PRICE": OrderType.STOP_ON_MARK}


class Stops(Endpoints):
    def routes(self) -> list[Route]:
        return [
            Route("POST", "/fapi/v1/algoOrder", self._place, "signed", "order", 0),
            Route("DELETE", "/fapi/v1/algoOrder", self._cancel, "signed", "cancel"),
            Route("DELETE", "/fapi/v1/algoOpenOrders", self._cancel_all, "signed", "cancel"),
            Route("GET", "/fapi/v1/algoOrder", self._query, "signed"),
            Route(
                "GET",
                "/fapi/v1/openAlgoOrders",
                self._open,
                "signed",
                weight=lambda p: 1 if "symbol" in p else 40,
            ),
            Route("GET", "/fapi/v1/allAlgoOrders", self._all, "signed", weight=5),
        ]

    async def _place(self, call: ApiCall) -> Json:
        order, waiting = self._read_stop(call), [o for o in self._ledger.working.values() if o.stop_type]
        if order.client_id and any(each.client_id == order.client_id for each in waiting):
            raise shapes.refusal_for(Reason.DUPLICATE_ORDER_ID)
        if len(waiting) >= _MAX_STOPS:
            raise Refusal(-4045, "Reach max stop order limit.")
        if not await self._gateway.place(call, order, lambda: order.state != "in_transit"):
            raise shapes.refusal_for(order.reason)
        return stop_row(order)

    def _read_stop(self, call: ApiCall) -> ExchangeOrder:
        given, listing = call.parameters, self._gateway.listing(call)
        given.choice("algoType", ["CONDITIONAL"])
        if given.text("type") != "STOP_MARKET" or given.flag("closePosition"):
            raise Refusal(
                -1020, "This operation is not supported: only STOP_MARKET with a quantity is served."
            )
        if self._site.is_hedged or given.get("positionSide", "BOTH") != "BOTH":
            raise Refusal(-4061, "Order's position side does not match user's setting.")
        if (client_id := given.get("clientAlgoId", "")) and not CLIENT_ID.fullmatch(client_id):
            raise BadParameter("clientAlgoId")
        side = BUY if given.choice("side", ("BUY", "SELL")) == "BUY" else SELL
        return ExchangeOrder(
            client_id,
            listing.name,
            side,
            given.units("triggerPrice"),
            given.units("quantity"),
            reduce_only=given.flag("reduceOnly"),
            stop_type=_TRIGGERS[given.choice("workingType", _TRIGGERS, "CONTRACT_PRICE")],
        )

    async def _cancel(self, call: ApiCall) -> Json:
        order = self._find(call)
        refusal = await self._gateway.cancel(call, order) if order else Reason.UNKNOWN_ORDER
        if order is None or refusal or order.has_triggered:
            raise shapes.refusal_for(refusal or Reason.UNKNOWN_ORDER)
        return _ids(order) | {"code": "200", "msg": "success"}

    async def _cancel_all(self, call: ApiCall) -> Json:
        await self._gateway.cancel_all(self._gateway.listing(call).name, lambda order: order.stop_type)
        return {"code": 200, "msg": "The operation of cancel all open order is done."}

    def _query(self, call: ApiCall) -> Json:
        if (order := self._find(call)) is None:
            raise Refusal(-2013, "Order does not exist.")
        return stop_row(order)

    def _open(self, call: ApiCall) -> list[Json]:
        orders = self._ledger.visible(self._ledger.working.values(), self._gateway.symbol(call))
        return [stop_row(order) for order in orders if order.is_waiting]

    def _all(self, call: ApiCall) -> list[Json]:
        orders = self._ledger.visible(self._ledger.orders.values(), self._gateway.listing(call).name)
        rows = ((o.order_id + _ID_OFFSET, o.created_ns, o) for o in orders if o.stop_type)
        return list(map(stop_row, page(call, rows, "algoId", self._core.now_ns)))

    def _find(self, call: ApiCall) -> ExchangeOrder | None:
        given, ledger = call.parameters, self._ledger
        if "algoId" in given:
            order = ledger.orders.get(given.integer("algoId") - _ID_OFFSET)
        else:
            order = ledger.latest_with(given.text("clientAlgoId"))
        return next((found for found in ledger.visible([order], None) if found.stop_type), None)


def stop_row(order: ExchangeOrder) -> Json:
    return _ids(order) | {
        "algoType": "CONDITIONAL",
        "orderType": "STOP_MARKET",
        "symbol": order.symbol,
        "side": "BUY" if order.side == BUY else "SELL",
        "positionSide": "BOTH",
        "timeInForce": "GTC",
        "quantity": decimal(order.qty),
        "algoStatus": _status(order),
        "actualOrderId": str(order.order_id) if order.has_triggered else "",
        "actualPrice": money(order.average_price),
        "triggerPrice": decimal(order.price),
        "price": "0",
        "icebergQuantity": None,
        "selfTradePreventionMode": "NONE",
        "workingType": "CONTRACT_PRICE" if order.stop_type == OrderType.STOP else "MARK_PRICE",
        "priceMatch": "NONE",
        "closePosition": False,
        "priceProtect": False,
        "reduceOnly": order.reduce_only,
        "createTime": ms(order.created_ns),
        "updateTime": ms(order.updated_ns),
        "triggerTime": ms(order.updated_ns) if order.has_triggered else 0,
        "goodTillDate": 0,
    }


def stop_event(order: ExchangeOrder) -> Json:
    row = stop_row(order)
    names = {"caid": "clientAlgoId", "aid": "algoId", "at": "algoType", "o": "orderType", "s": "symbol"}
    names |= {"S": "side", "ps": "positionSide", "f": "timeInForce", "q": "quantity", "X": "algoStatus"}
    names |= {
        "ai": "actualOrderId",
        "ap": "actualPrice",
        "tp": "triggerPrice",
        "p": "price",
        "R": "reduceOnly",
    }
    names |= {"V": "selfTradePreventionMode", "wt": "workingType", "pm": "priceMatch", "cp": "closePosition"}
    names |= {"pP": "priceProtect", "tt": "triggerTime", "gtd": "goodTillDate"}
    update = {short: row[name] for short, name in names.items()}
    update |= {"aq": decimal(order.filled), "act": "MARKET" if order.has_triggered else "0"}
    if order.state == "rejected":
        update["rm"] = shapes.refusal_for(order.reason).message
    return {"e": "ALGO_UPDATE", "T": row["updateTime"], "E": row["updateTime"], "o": update}


def _status(order: ExchangeOrder) -> str:
    if order.has_triggered:
        return "FINISHED" if order.is_done else "TRIGGERED"
    return shapes.status(order)


def _ids(order: ExchangeOrder) -> Json:
    return {"algoId": order.order_id + _ID_OFFSET, "clientAlgoId": order.client_id or f"auto{order.order_id}"}
