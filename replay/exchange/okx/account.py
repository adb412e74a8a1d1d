"""OKX's endpoints for the balance, positions, bills and account settings."""

from functools import partial

from tapewise.replay.exchange.core import ExchangeCore
from tapewise.replay.exchange.figures import (
    account_figures,
    fee_rates,
    margin_tiers,
    position_figures,
    set_leverage,
)
from tapewise.replay.exchange.gateway import ApiCall, Route
from tapewise.replay.exchange.listing import MARGIN_ASSET
from tapewise.replay.exchange.okx import shapes
from tapewise.replay.exchange.okx.gateway import OkxEndpoints, page
from tapewise.replay.exchange.okx.swaps import Swap
from tapewise.replay.exchange.records import Fill, Income
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.wire import Json, Refusal, decimal, money, ms
from tapewise.replay.source import UNITS
from tapewise.venue.units import DAY_NS

_MODES = "cross", "isolated"


class Account(OkxEndpoints):
    def routes(self) -> list[Route]:
        account = "/api/v5/account"
        return [
            Route("GET", f"{account}/config", self._config, "signed", weight=5),
            Route("GET", f"{account}/balance", lambda call: [balance_row(self._core)], "signed", weight=10),
            Route("GET", f"{account}/positions", self._positions, "signed", weight=10),
            Route("GET", f"{account}/bills", partial(self._bills, 7), "signed", weight=10),
            Route("GET", f"{account}/bills-archive", partial(self._bills, 90), "signed", weight=5),
            Route("GET", f"{account}/leverage-info", self._leverages, "signed", weight=20),
            Route("GET", f"{account}/trade-fee", self._fee_rates, "signed", weight=5),
            Route("POST", f"{account}/set-leverage", self._set_leverage, "signed", weight=20),
            Route("POST", f"{account}/set-position-mode", self._set_mode, "signed", weight=5),
            Route("GET", "/api/v5/asset/currencies", lambda call: [], "signed", weight=6),
        ]

    def _config(self, call: ApiCall) -> list[Json]:
        site = self._site
        rights = ["read_only", *["trade"] * site.key_can_trade, *["withdraw"] * site.key_can_withdraw]
        return [
            {
                "uid": "7654321",
                "acctLv": "2" if site.account_kind == "single_asset" else "3",
                "posMode": "long_short_mode" if site.is_hedged else "net_mode",
                "perm": ",".join(rights),
                "ip": call.request.remote,
                "label": "local",
            }
        ]

    def _positions(self, call: ApiCall) -> list[Json]:
        swaps = self._asked(call).values()
        return [
            position_row(self._site, swap) for swap in swaps if self._core.market(swap.listing).position.qty
        ]

    def _bills(self, days: int, call: ApiCall) -> list[Json]:
        given, (fills, incomes) = call.parameters, self._ledger.listed_money()
        oldest_ms = ms(self._core.now_ns - days * DAY_NS)
        span = range(max(given.integer("begin", 0), oldest_ms), given.integer("end", 2**62) + 1)
        entries: list[Fill | Income] = [*fills, *incomes]
        bills = (shapes.bill_row(e, self._swaps.get(e.symbol)) for e in entries if ms(e.ts_ns) in span)
        wanted = {name: given[name] for name in given.keys() & {"type", "instType", "instId", "ccy"}}
        return page(
            call, ((int(bill["billId"]), bill) for bill in bills if wanted.items() <= bill.items()), dict
        )

    def _leverages(self, call: ApiCall) -> list[Json]:
        """Here both margin modes share one."""
        terms = {"mgnMode": call.parameters.choice("mgnMode", _MODES), "posSide": "net"}
        call.parameters.text("instId")
        return [
            {
                "instId": swap.name,
                "lever": money(position_figures(self._core, swap.listing).leverage),
                **terms,
            }
            for swap in self._asked(call).values()
        ]

    def _set_leverage(self, call: ApiCall) -> list[Json]:
        listing, leverage = self._swap(call).listing, call.parameters.units("lever") / UNITS
        call.parameters.choice("mgnMode", _MODES)
        if not 1 <= leverage <= margin_tiers(self._core, listing)[0].leverage:
            raise Refusal(59102, "Leverage exceeds the maximum limit.")
        set_leverage(self._core, listing, leverage)
        return self._leverages(call)

    def _set_mode(self, call: ApiCall) -> list[Json]:
        mode = call.parameters.choice("posMode", ("net_mode", "long_short_mode"))
        if self._ledger.working or self._core.has_position:
            raise Refusal(59000, "Settings failed. Cancel any open orders and close positions first.")
        self._site.is_hedged = mode != "net_mode"
        return [{"posMode": mode}]

    def _fee_rates(self, call: ApiCall) -> list[Json]:
        maker, taker = (money(-rate) for rate in fee_rates(self._core))
        return [
            {
                "instType": "SWAP",
                "level": "Lv1",
                "makerU": maker,
                "takerU": taker,
                "maker": maker,
                "taker": taker,
            }
        ]


def balance_row(core: ExchangeCore) -> Json:
    """The cash leaves out the margin of isolated positions."""
    account, time = account_figures(core), {"uTime": str(ms(core.now_ns))}
    positions = (position_figures(core, listing) for listing in core.listings.values())
    isolated = [(each.position_margin, each.unrealized) for each in positions if each.is_isolated]
    margin, gain = (sum(each[part] for each in isolated) for part in (0, 1))
    amounts = {
        "cashBal": account.wallet - margin,
        "eq": account.equity,
        "upl": account.unrealized,
        "isoEq": margin + gain,
        "isoUpl": gain,
        "availBal": account.available,
        "availEq": account.available,
        "frozenBal": account.initial_margin,
        "ordFrozen": account.order_margin,
    }
    details = {"ccy": MARGIN_ASSET} | {name: money(amount) for name, amount in amounts.items()} | time
    return {"totalEq": money(account.equity), "isoEq": money(margin + gain), "details": [details]} | time


def position_row(site: Site, swap: Swap) -> Json:
    held = position_figures(site.core, swap.listing)
    side = ("short" if held.qty < 0 else "long") if site.is_hedged else "net"
    return swap.head | {
        "posId": str(swap.listing.symbol_id),
        "posSide": side,
        "pos": swap.size(abs(held.qty) if site.is_hedged else held.qty),
        "ccy": MARGIN_ASSET,
        "mgnMode": _MODES[held.is_isolated],
        "lever": money(held.leverage),
        "avgPx": money(held.entry_price),
        "markPx": decimal(held.mark),
        "liqPx": money(held.liquidation_price) if held.liquidation_price else "",
        "upl": money(held.unrealized),
        "notionalUsd": money(abs(held.notional)),
        "margin" if held.is_isolated else "imr": money(held.position_margin),
        "mmr": money(held.maintenance_margin),
        **dict.fromkeys(("cTime", "uTime"), str(ms(site.core.now_ns))),
    }
