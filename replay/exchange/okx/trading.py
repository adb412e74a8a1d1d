"""OKX's endpoints for orders, stops and fills."""

import re
from collections.abc import Iterable
from functools import partial

from tapewise.replay.exchange.gateway import ApiCall, Route
from tapewise.replay.exchange.okx import shapes
from tapewise.replay.exchange.okx.gateway import OkxEndpoints, page
from tapewise.replay.exchange.records import ExchangeOrder
from tapewise.replay.exchange.wire import BadParameter, Json, Refusal, ms
from tapewise.venue.messages import BUY, SELL, Reason
from tapewise.venue.units import DAY_NS

_MAX_OPEN_ORDERS = 500
_CLIENT_ID, _TAG = re.compile(r"[A-Za-z0-9]{0,32}"), re.compile(r"[A-Za-z0-9]{0,16}")
_ATTACHED = {"attachAlgoOrds", "tpTriggerPx", "closeFraction"}


class Trading(OkxEndpoints):
    def routes(self) -> list[Route]:
        trade, ledger = "/api/v5/trade", self._ledger
        return [
            Route("POST", trade + "/{name:order|batch-orders}", self._place, "signed", "order"),
            Route("POST", f"{trade}/order-algo", self._place_stop, "signed", "order"),
            Route(
                "POST", trade + "/{name:cancel-order|cancel-batch-orders}", self._cancel, "signed", "cancel"
            ),
            Route("POST", f"{trade}/cancel-algos", partial(self._cancel, is_stop=True), "signed", "cancel"),
            Route("POST", f"{trade}/cancel-all-after", self._count_down, "signed", weight=2),
            Route("GET", f"{trade}/order", self._query, "signed", weight=60),
            Route("GET", f"{trade}/order-algo", partial(self._query, is_stop=True), "signed", weight=20),
            Route(
                "GET",
                f"{trade}/orders-pending",
                lambda c: self._orders(c, ledger.working.values()),
                "signed",
                weight=60,
            ),
            Route(
                "GET",
                f"{trade}/orders-history",
                lambda c: self._orders(c, self._ended()),
                "signed",
                weight=40,
            ),
            Route(
                "GET", f"{trade}/orders-algo-pending", lambda c: self._stops(c, "live"), "signed", weight=20
            ),
            Route(
                "GET",
                f"{trade}/orders-algo-history",
                lambda c: self._stops(c, c.parameters.text("state")),
                "signed",
                weight=20,
            ),
            Route("GET", f"{trade}/fills", partial(self._fills, 3), "signed", weight=60),
            Route("GET", f"{trade}/fills-history", partial(self._fills, 90), "signed", weight=10),
        ]

    async def _place(self, call: ApiCall) -> list[Json]:
        order, given = self._read_order(call, "clOrdId"), call.parameters
        if (kind := given.choice("ordType", ("market", *shapes.TIFS))) != "market":
            order.price, order.tif = given.units("px"), shapes.TIFS[kind]
        return await self._admit(call, order)

    async def _place_stop(self, call: ApiCall) -> list[Json]:
        """Only a stop-loss at the market is served."""
        order, given = self._read_order(call, "algoClOrdId"), call.parameters
        given.choice("ordType", ["conditional"])
        given.choice("slOrdPx", ["-1"])
        order.price = given.units("slTriggerPx")
        order.stop_type = shapes.TRIGGERS[given.choice("slTriggerPxType", shapes.TRIGGERS, "last")]
        return await self._admit(call, order)

    def _read_order(self, call: ApiCall, id_name: str) -> ExchangeOrder:
        given, swap = call.parameters, self._swap(call)
        if self._site.is_hedged or given.get("posSide", "net") != "net":
            raise BadParameter("posSide")
        if unsupported := given.keys() & _ATTACHED:
            raise BadParameter(min(unsupported))
        for name, form in ((id_name, _CLIENT_ID), ("tag", _TAG)):
            if not form.fullmatch(given.get(name, "")):
                raise BadParameter(name)
        return ExchangeOrder(
            given.get(id_name, ""),
            swap.listing.name,
            BUY if given.choice("side", ("buy", "sell")) == "buy" else SELL,
            0,
            swap.qty(given.units("sz")),
            reduce_only=given.flag("reduceOnly"),
            tag=given.get("tag", ""),
            is_isolated=given.choice("tdMode", ("cross", "isolated")) == "isolated",
            is_canceled_if_crossing=True,
        )

    async def _admit(self, call: ApiCall, order: ExchangeOrder) -> list[Json]:
        """The reply only acknowledges. What became of the order comes on the stream."""
        working, market = self._ledger.working_in(order.symbol), self._core.market(self._swap(call).listing)
        if order.client_id and any(
            each.client_id == order.client_id for each in self._ledger.working.values()
        ):
            raise shapes.refusal_for(Reason.DUPLICATE_ORDER_ID)  # only among pending orders
        if len(working) >= _MAX_OPEN_ORDERS:
            raise shapes.refusal_for(Reason.TOO_MANY_ORDERS)
        is_busy = market.position.qty or any(not each.is_foreign for each in working)
        if is_busy and order.is_isolated != market.is_isolated:
            raise Refusal(51000, "Parameter tdMode error: one position for each symbol is served", 400)
        market.is_isolated = order.is_isolated
        if not await self._gateway.place(call, order, lambda: order.state != "in_transit"):
            raise shapes.refusal_for(order.reason, order)
        return [shapes.receipt(order)]

    async def _cancel(self, call: ApiCall, is_stop: bool = False) -> list[Json]:
        self._swap(call)
        order = self._find(call, is_stop)
        refusal = await self._gateway.cancel(call, order) if order else Reason.UNKNOWN_ORDER
        if order is None or refusal:
            raise shapes.refusal_for(refusal or Reason.UNKNOWN_ORDER)
        return [shapes.receipt(order)]

    def _count_down(self, call: ApiCall) -> list[Json]:
        """It takes orders of the book alone and, given a tag, only those that have it."""
        seconds, tag = call.parameters.integer("timeOut", most=120), call.parameters.get("tag", "")
        if 0 < seconds < 10:
            raise BadParameter("timeOut")

        def cancel() -> None:
            self._core.cancel_all(None, lambda order: not order.stop_type and tag in ("", order.tag))

        self._site.cancel_timer(timer := f"cancel-all-after {tag}")
        if seconds:
            self._site.set_timer(timer, seconds, cancel)
        now_s = self._site.server_ms() // 1_000
        return [{"triggerTime": str(now_s + seconds if seconds else 0), "tag": tag, "ts": str(now_s)}]

    def _query(self, call: ApiCall, is_stop: bool = False) -> list[Json]:
        if (order := self._find(call, is_stop)) is None:
            raise Refusal(51603, "Order does not exist")
        return [(shapes.stop_row if is_stop else shapes.order_row)(order, self._swaps[order.symbol])]

    def _find(self, call: ApiCall, is_stop: bool) -> ExchangeOrder | None:
        given, ledger = call.parameters, self._ledger
        by_id, by_name = ("algoId", "algoClOrdId") if is_stop else ("ordId", "clOrdId")
        if by_id in given:
            order = ledger.orders.get(given.integer(by_id) - shapes.STOP_ID_OFFSET * is_stop)
        else:
            order = ledger.latest_with(given.text(by_name))
        return next(
            (o for o in self._shown(call, [order]) if (o.stop_type if is_stop else shapes.is_order(o))), None
        )

    def _shown(self, call: ApiCall, orders: Iterable[ExchangeOrder | None]) -> list[ExchangeOrder]:
        asked = self._asked(call)
        return [order for order in self._ledger.visible(orders, None) if order.symbol in asked]

    def _ended(self) -> list[ExchangeOrder]:
        return [order for order in self._ledger.orders.values() if order.is_done]

    def _orders(self, call: ApiCall, orders: Iterable[ExchangeOrder]) -> list[Json]:
        shown = filter(shapes.is_order, self._shown(call, orders))
        rows = ((order.order_id, shapes.order_row(order, self._swaps[order.symbol])) for order in shown)
        return page(
            call, (row for row in rows if call.parameters.get("state") in (None, row[1]["state"])), dict
        )

    def _stops(self, call: ApiCall, state: str) -> list[Json]:
        is_asked = "conditional" in call.parameters.text("ordType").split(",")
        orders = self._shown(
            call, self._ledger.working.values() if state == "live" else self._ledger.orders.values()
        )
        rows = (
            (order.order_id + shapes.STOP_ID_OFFSET, order)
            for order in orders
            if is_asked and order.stop_type and shapes.stop_state(order) == state
        )
        return page(call, rows, lambda order: shapes.stop_row(order, self._swaps[order.symbol]))

    def _fills(self, days: int, call: ApiCall) -> list[Json]:
        given, asked, oldest_ms = call.parameters, self._asked(call), ms(self._core.now_ns - days * DAY_NS)
        span = range(max(given.integer("begin", 0), oldest_ms), given.integer("end", 2**62) + 1)
        rows = (
            (fill.fill_id, fill)
            for fill in self._ledger.fills
            if fill.kind != "funding" and fill.symbol in asked and ms(fill.ts_ns) in span
            if given.integer("ordId", 0) in (0, fill.order.order_id)
        )
        return page(call, rows, lambda fill: shapes.fill_row(fill, self._swaps[fill.symbol]))
