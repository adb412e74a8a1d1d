"""What Binance's futures and spot gateways do alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, ClassVar

from tapewise.service.adapters.base.gateway import Gateway, KeyRights
from tapewise.service.adapters.base.limiter import Call
from tapewise.service.adapters.base.rest import decimal_text
from tapewise.service.adapters.binance.messages import listed_fill
from tapewise.service.persistence.lifecycle import Step
from tapewise.service.persistence.records import Execution, OrderRecord, OrderStatusReport
from tapewise.service.system.tasks import for_each
from tapewise.venue.messages import BUY

PAGE = 1000
FEE_COIN = "BNB"


class SharedGateway(Gateway):
    _trading_right: ClassVar[str]
    _fills_endpoint: ClassVar[tuple[str, int]]  # and its weight
    _open_orders_weights: ClassVar[tuple[int, int]]  # for one market, and for all
    _fee_prices: Mapping[str, float] = MappingProxyType({})

    async def key_rights(self) -> KeyRights | None:
        if "sapi" not in self.exchange.urls["api"]:  # a demo host has none
            return None
        reply = await self.rest.call("sapiGetAccountApiRestrictions")
        return KeyRights(reply[self._trading_right], reply["enableWithdrawals"], reply["ipRestrict"])

    async def fills(self, market: str, cursor: str | None) -> tuple[list[Execution], str | None]:
        fills: list[Execution] = []
        while True:
            start = {"fromId": cursor} if cursor else {}
            rows = await self._rows(*self._fills_endpoint, symbol=market, limit=PAGE, **start)
            rows.sort(key=lambda row: int(row["id"]))
            fills += (listed_fill(row, self._fee_prices) for row in rows)
            cursor = str(int(rows[-1]["id"]) + 1) if rows else cursor
            if len(rows) < PAGE:
                return fills, cursor

    async def _send_order(self, method: str, order: OrderRecord, terms: Mapping[str, str]) -> Any:
        return await self.rest.call(
            method,
            Call.ORDER,
            symbol=order.market,
            side="BUY" if order.side == BUY else "SELL",
            quantity=decimal_text(order.qty),
            newClientOrderId=order.client_id,
            newOrderRespType="RESULT",
            **terms,
        )

    async def _open(self, method: str, markets: Sequence[str]) -> list[Any]:
        for_one, for_all = self._open_orders_weights
        if len(markets) * for_one > for_all:
            return await self._rows(method, for_all)
        lists = await for_each(lambda name: self._rows(method, for_one, symbol=name), markets)
        return [row for rows in lists for row in rows]

    async def _rows(self, method: str, weight: int, /, **params: Any) -> list[Any]:
        """An empty body must not pass for an empty list."""
        rows = await self.rest.call(method, Call.QUERY, weight, **params)
        if not isinstance(rows, list):
            raise TypeError(f"{method} gave no list")
        return rows


def answer(reply: Any, read: Callable[[Any], OrderStatusReport]) -> OrderStatusReport:
    """A NEW in a reply can still end in a rejection, so the stream says when an order is accepted."""
    news = read(reply)
    return replace(news, step=Step.ACKNOWLEDGE) if reply["status"] == "NEW" else news
