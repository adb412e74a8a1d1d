"""OKX linear swaps."""

from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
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
from tapewise.service.adapters.okx.account_stream import follow_account
from tapewise.service.adapters.okx.client import USUAL_WINDOW_MS
from tapewise.service.adapters.okx.messages import (
    CODES,
    ContractSizes,
    coins,
    listed_fill,
    order_news,
    payments,
    relay,
    stop_news,
)
from tapewise.service.persistence.lifecycle import Step
from tapewise.service.persistence.records import Execution, OrderRecord, OrderStatusReport
from tapewise.venue.messages import BUY, OrderType, Tif
from tapewise.venue.units import DAY_NS, MS_NS

_PAGE, _MARKETS_A_QUERY = 100, 20
_STOP_WINDOW_S = 30.0  # a stop takes no deadline
_SWITCH_RANGE_S = 10, 120
_BILLS_REACH_MS = 6 * DAY_NS // MS_NS  # the recent list has a week
_ORDER_TYPES: dict[int, str] = {Tif.GTC: "limit", Tif.IOC: "ioc", Tif.POST_ONLY: "post_only"}
_SPOT_LEVEL, _FUTURES_LEVEL = "1", "2"


class OkxGateway(Gateway):
    codes = CODES
    _account_level = _FUTURES_LEVEL
    _isolated_margin = 0.0  # of the whole account, as last read
    _bills_read_ms = 0

    @property
    def identity(self) -> str:
        return super().identity + " (demo)" * bool(self.exchange.options.get("sandboxMode"))

    def receive_window_s(self, order: OrderRecord) -> float:
        window_s = float(self.exchange.options.get("recvWindow", USUAL_WINDOW_MS)) / 1000
        return _STOP_WINDOW_S if order.is_stop else min(window_s, _STOP_WINDOW_S)

    async def load_listing(self) -> set[str]:
        self.exchange.options["fetchMarkets"] = {"types": ["swap"]}
        return await super().load_listing()

    async def account_modes(self, markets: Sequence[str]) -> AccountModes:
        [config] = await self._data("privateGetAccountConfig")
        level = self._account_level = config["acctLv"]
        return AccountModes(config["posMode"] != "net_mode", level not in (_SPOT_LEVEL, _FUTURES_LEVEL))

    def unsupported_account(
        self, modes: AccountModes, balances: Mapping[str, float], currency: str
    ) -> str | None:
        if self._account_level == _FUTURES_LEVEL:
            return super().unsupported_account(modes, balances, currency)
        mode = "multi-assets margin" if modes.is_multi_assets else "spot"
        return f"the account is in {mode} mode, which tapewise cannot trade. Switch it to futures mode"

    async def key_rights(self) -> KeyRights:
        [config] = await self._data("privateGetAccountConfig")
        rights = config["perm"].split(",")
        return KeyRights("trade" in rights, "withdraw" in rights, bool(config["ip"]))

    async def margin_settings(self, markets: Sequence[str]) -> dict[str, MarginSetting]:
        """Each order names its mode. That is the open position's, or else the one that was asked for."""
        self._modes.update({row["instId"]: row["mgnMode"] for row in await self._position_rows()})
        found = {}
        for mode in ("cross", "isolated"):
            names = [name for name in markets if self._mode_of(name) == mode]
            for first in range(0, len(names), _MARKETS_A_QUERY):
                which = {"instId": ",".join(names[first : first + _MARKETS_A_QUERY]), "mgnMode": mode}
                for row in await self._data("privateGetAccountLeverageInfo", **which):
                    found[row["instId"]] = MarginSetting(float(row["lever"]), mode == "isolated")
        return found

    async def set_leverage(self, market: str, leverage: float) -> None:
        terms = {"instId": market, "lever": f"{leverage:g}", "mgnMode": self._mode_of(market)}
        await self._data("privatePostAccountSetLeverage", **terms)

    async def set_margin_mode(self, market: str, is_isolated: bool) -> None:
        if any(row["instId"] == market for row in await self._position_rows()):
            raise Refused("orders in the other mode would open a second position")
        self._modes[market] = "isolated" if is_isolated else "cross"

    async def place(self, order: OrderRecord) -> OrderStatusReport:
        method, id_name = "privatePostTradeOrder", "ordId"
        terms = {"ordType": "market", "tag": self.tag}
        if order.is_stop:  # it has no tag, so that the dead-man's switch cannot take it
            method, id_name = "privatePostTradeOrderAlgo", "algoId"
            terms = {
                "ordType": "conditional",
                "algoClOrdId": order.client_id,
                "slTriggerPx": decimal_text(order.price),
                "slTriggerPxType": "last" if order.type == OrderType.STOP else "mark",
                "slOrdPx": "-1",  # at the market
            }
        elif order.type == OrderType.LIMIT:
            terms |= {"ordType": _ORDER_TYPES[order.tif], "px": decimal_text(order.price)}
        [row] = await self._data(
            method,
            Call.ORDER,
            instId=order.market,
            tdMode=self._mode_of(order.market),
            side="buy" if order.side == BUY else "sell",
            sz=f"{Decimal(decimal_text(order.qty)) / self._sizes[order.market]:f}",
            clOrdId=order.client_id,  # else ccxt adds one, and a tag
            reduceOnly=bool(order.reduce_only),
            **terms,
        )
        ids = order.market, order.client_id, row[id_name]
        return OrderStatusReport(*ids, Step.ACKNOWLEDGE, is_of_stop=order.is_stop)

    async def cancel(self, order: OrderRecord) -> None:
        if not order.is_stop:
            await self._data(
                "privatePostTradeCancelOrder", Call.CANCEL, instId=order.market, clOrdId=order.client_id
            )
            return
        method, which = (
            "privatePostTradeCancelAlgos",
            {"instId": order.market, "algoClOrdId": order.client_id},
        )
        await self.rest.limiter.take_turn(method)
        await self.rest.attempt(lambda: getattr(self.exchange, method)([which]), Call.CANCEL)

    async def find(
        self, market: str, client_id: str | None, venue_id: str | None
    ) -> OrderStatusReport | None:
        self._check_listed(market)
        which = {"clOrdId": client_id} if client_id else {"ordId": venue_id}
        reply = await self.rest.call_if_known("privateGetTradeOrder", instId=market, **which)
        return None if reply is None else order_news(reply["data"][0], self._sizes)

    async def find_stop(self, order: OrderRecord) -> OrderStatusReport | None:
        self._check_listed(order.market)
        reply = await self.rest.call_if_known("privateGetTradeOrderAlgo", algoClOrdId=order.client_id)
        return None if reply is None else await self._with_its_order(stop_news(reply["data"][0], self._sizes))

    async def open_orders(self, markets: Sequence[str], currency: str) -> list[OrderStatusReport]:
        orders = await self._rows("privateGetTradeOrdersPending", "ordId", instType="SWAP")
        stops = await self._rows(
            "privateGetTradeOrdersAlgoPending", "algoId", instType="SWAP", ordType="conditional"
        )
        lists = (orders, order_news), (stops, stop_news)
        return [read(row, self._sizes) for rows, read in lists for row in rows if row["instId"] in markets]

    async def fills(self, market: str, cursor: str | None) -> tuple[list[Execution], str | None]:
        """The cursor is the newest bill read. The quick list has three days, so a start reads both."""
        self._check_listed(market)
        last_id, rows = int(cursor or 0), dict[int, Any]()

        def is_enough(row: Any) -> bool:
            return cursor is None or int(row["billId"]) <= last_id

        methods = ["privateGetTradeFillsHistory"] * (market not in self._history_read) + [
            "privateGetTradeFills"
        ]
        for method in methods:
            listed = await self._rows(method, "billId", is_enough, instType="SWAP", instId=market)
            rows |= {int(row["billId"]): row for row in listed if int(row["billId"]) > last_id}
        if not rows:  # until then, the caller may not have booked them all
            self._history_read.add(market)
        return [listed_fill(rows[i], self._sizes) for i in sorted(rows)], str(max([last_id, *rows]))

    async def income(self, markets: Collection[str], read_ns: int | None) -> tuple[list[Execution], int]:
        now_ms = self.rest.clock.now_ms()
        first_ms = now_ms if read_ns is None else (read_ns - INCOME_OVERLAP_NS) // MS_NS

        def is_enough(bill: Any) -> bool:
            return read_ns is None or int(bill["ts"]) < first_ms

        bills = await self._rows("privateGetAccountBills", "billId", is_enough)
        if read_ns is None:  # a new journal must know the last bill, or a later start would take it for news
            needs_archive = not bills
        else:
            needs_archive = max(first_ms, self._bills_read_ms) < now_ms - _BILLS_REACH_MS
        if needs_archive:
            bills += await self._rows("privateGetAccountBillsArchive", "billId", is_enough)
        if read_ns is not None:
            self._bills_read_ms = now_ms
        bills.sort(key=lambda bill: int(bill["billId"]))
        return list(payments(bills, markets)), max((int(bill["ts"]) for bill in bills), default=0) * MS_NS

    async def positions(self, markets: Sequence[str], currency: str) -> dict[str, VenuePosition]:
        """A market can have one in each margin mode. They are added, so that the audit sees a stranger's."""
        held = dict.fromkeys(markets, VenuePosition())
        for row in await self._position_rows():
            if (market := row["instId"]) in held:
                qty = coins(row["pos"], market, self._sizes) * (-1 if row["posSide"] == "short" else 1)
                held[market] = VenuePosition(
                    held[market].qty + qty, float(row["avgPx"]), units(row["markPx"])
                )
        return held

    async def balances(self) -> dict[str, float]:
        """The cash leaves out the margin of isolated positions."""
        [account] = await self._data("privateGetAccountBalance")
        rows = account["details"]
        isolated = [float(row["isoEq"] or 0) - float(row["isoUpl"] or 0) for row in rows]
        self._isolated_margin = sum(isolated)
        return {row["ccy"]: float(row["cashBal"]) + held for row, held in zip(rows, isolated, strict=True)}

    async def cancel_all_after(self, market: str, seconds: float) -> None:
        least, most = _SWITCH_RANGE_S
        timeout = round(min(max(seconds, least), most)) if seconds else 0
        await self._data("privatePostTradeCancelAllAfter", Call.SWITCH, timeOut=str(timeout), tag=self.tag)

    async def listen(self, listener: Listener, upkeep_s: float) -> None:
        def on_message(message: Any) -> None:
            is_all_cross = not self._isolated_margin and "isolated" not in self._modes.values()
            relay(message, listener, self._sizes, is_all_cross)

        await follow_account(self.rest, listener.on_connected, on_message, upkeep_s)

    @cached_property
    def _modes(self) -> dict[str, str]:
        return {}

    @cached_property
    def _history_read(self) -> set[str]:
        return set()

    @cached_property
    def _sizes(self) -> ContractSizes:
        listed = filter(self.capabilities.covers, self.exchange.markets.values())
        return {market["id"]: Decimal(market["info"]["ctVal"]) for market in listed if market["contractSize"]}

    def _mode_of(self, market: str) -> str:
        return self._modes.get(market, "cross")

    async def _data(self, method: str, call: Call = Call.QUERY, /, **params: Any) -> Any:
        return (await self.rest.call(method, call, **params))["data"]

    async def _rows(
        self, method: str, id_name: str, is_enough: Callable[[Any], bool] = lambda row: False, **params: Any
    ) -> list[Any]:
        """Newest first, page after page until one ends with a row that is enough."""
        rows: list[Any] = []
        while True:
            rows += (page := await self._data(method, limit=_PAGE, **params))
            if len(page) < _PAGE or is_enough(page[-1]):
                return rows
            params["after"] = page[-1][id_name]

    async def _position_rows(self) -> list[Any]:
        rows = await self._data("privateGetAccountPositions", instType="SWAP")
        return [row for row in rows if Decimal(row["pos"] or 0)]

    def _max_market_order(self, listed: Any) -> Any:
        return listed["info"].get("maxMktSz") or super()._max_market_order(listed)

    def _rest_url(self) -> str:
        return str(self.exchange.urls["api"]["rest"])

    def _check_listed(self, market: str) -> None:
        if market not in self._sizes:
            raise Refused(f"{market} is no longer listed, so the size of its contract is not known")
