"""Bybit's endpoints for the wallet, positions and account settings."""

from tapewise.replay.exchange.bybit import holdings, shapes
from tapewise.replay.exchange.bybit.gateway import listed
from tapewise.replay.exchange.bybit.trading import page
from tapewise.replay.exchange.figures import fee_rates, margin_tiers, position_figures, set_leverage
from tapewise.replay.exchange.gateway import ApiCall, Endpoints, Route
from tapewise.replay.exchange.listing import MARGIN_ASSET
from tapewise.replay.exchange.records import Fill, Income
from tapewise.replay.exchange.wire import DAY_MS, BadParameter, Json, Refusal, money, ms
from tapewise.replay.source import UNITS


class Account(Endpoints):
    def routes(self) -> list[Route]:
        return [
            Route("GET", "/v5/user/query-api", self._key, "signed"),
            Route("GET", "/v5/account/transaction-log", self._log, "signed"),
            Route("GET", "/v5/account/info", self._settings, "signed"),
            Route("POST", "/v5/account/set-margin-mode", self._set_margin_mode, "signed"),
            Route("GET", "/v5/asset/coin/query-info", lambda call: {"rows": []}, "signed"),
            Route("GET", "/v5/account/wallet-balance", self._wallet, "signed"),
            Route("GET", "/v5/account/fee-rate", self._fee_rates, "signed"),
            Route("GET", "/v5/position/list", self._positions, "signed"),
            Route("POST", "/v5/position/switch-mode", self._set_mode, "signed"),
            Route("POST", "/v5/position/set-leverage", self._set_leverage, "signed"),
        ]

    def _settings(self, call: ApiCall) -> Json:
        is_isolated = all(market.is_isolated for market in self._core.venue.markets)
        return {
            "unifiedMarginStatus": 5,
            "marginMode": "ISOLATED_MARGIN" if is_isolated else "REGULAR_MARGIN",
        }

    def _set_margin_mode(self, call: ApiCall) -> Json:
        mode = call.parameters.choice("setMarginMode", ("ISOLATED_MARGIN", "REGULAR_MARGIN"))
        if mode != self._settings(call)["marginMode"] and self._core.has_position:
            raise Refusal(3400045, "Set margin mode failed")
        for market in self._core.venue.markets:
            market.is_isolated = mode == "ISOLATED_MARGIN"
        return {"reasons": []}

    def _wallet(self, call: ApiCall) -> Json:
        call.parameters.choice("accountType", ["UNIFIED"])
        coin = MARGIN_ASSET if self._site.account_kind == "single_asset" else "USDC"
        return {"list": [holdings.wallet_row(self._core, coin)]}

    def _key(self, call: ApiCall) -> Json:
        wallet = ["Withdraw"] if self._site.key_can_withdraw else []
        return {
            "id": "1000001",
            "userID": 7654321,
            "apiKey": call.request.headers["X-BAPI-API-KEY"],
            "readOnly": int(not self._site.key_can_trade),
            "permissions": {"ContractTrade": ["Order", "Position"], "Wallet": wallet},
            "ips": [call.request.remote],
            "deadlineDay": -2,
            "unified": 0,
            "uta": 1,
        }

    def _log(self, call: ApiCall) -> Json:
        """A day, unless both ends are given."""
        given, (fills, incomes) = call.parameters, self._ledger.listed_money()
        longest_ms = DAY_MS * (7 if given.keys() >= {"startTime", "endTime"} else 1)
        too_long = Refusal(10001, "The time range between startTime and endTime cannot exceed 7 days.")
        span = given.span_ms(self._core.now_ns, longest_ms, too_long)
        items: list[tuple[int, Fill | Income]] = [(fill.fill_id, fill) for fill in fills]
        items += ((income.income_id, income) for income in incomes)
        return page(call, (row for row in items if ms(row[1].ts_ns) in span), shapes.log_row, 20, 50)

    def _fee_rates(self, call: ApiCall) -> Json:
        rates = dict(zip(("makerFeeRate", "takerFeeRate"), map(money, fee_rates(self._core)), strict=True))
        return {"list": [{"symbol": listing.name} | rates for listing in self._gateway.listings(call)]}

    def _positions(self, call: ApiCall) -> Json:
        """A flat symbol shows only when it is asked for by name."""
        if call.parameters.choice("category", ("linear", "inverse")) == "inverse":
            return listed([]) | {"category": "inverse"}  # ccxt's watch_positions hangs if this is refused
        if not call.parameters.keys() & {"symbol", "settleCoin"}:
            raise BadParameter("symbol or settleCoin")
        rows = (
            holdings.position_row(self._core, listing, index)
            for listing in self._gateway.listings(call)
            for index in ((1, 2) if self._site.is_hedged else (0,))
        )
        return listed([row for row in rows if row["side"] or "symbol" in call.parameters])

    def _set_mode(self, call: ApiCall) -> Json:
        is_hedged = call.parameters.choice("mode", ("0", "3")) == "3"
        if is_hedged == self._site.is_hedged:
            raise Refusal(110025, "Position mode is not modified")
        if self._ledger.working:
            raise Refusal(110028, "You have existing open orders, so the position mode cannot be switched")
        if self._core.has_position:
            raise Refusal(110024, "You have an existing position, so the position mode cannot be switched")
        self._site.is_hedged = is_hedged
        return {}

    def _set_leverage(self, call: ApiCall) -> Json:
        listing, leverage = self._gateway.listing(call), call.parameters.units("buyLeverage") / UNITS
        if not 1 <= leverage <= margin_tiers(self._core, listing)[0].leverage:
            raise BadParameter("leverage")
        if leverage == position_figures(self._core, listing).leverage:
            raise Refusal(110043, "leverage not modified")
        set_leverage(self._core, listing, leverage)
        return {}
