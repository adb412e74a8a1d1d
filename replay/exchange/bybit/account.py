"""Bybit's endpoints for the wallet, positions and account settings."""

from tapewise.replay.exchange.bybit import shapes
from tapewise.replay.exchange.bybit.gateway import listed
from tapewise.replay.exchange.figures import fee_rates, margin_tiers, position_figures, set_leverage
from tapewise.replay.exchange.gateway import Call, Endpoints, Route
from tapewise.replay.exchange.wire import BadParameter, Json, Refusal, money
from tapewise.replay.source import UNITS

_UNIFIED_ACCOUNT = {"unifiedMarginStatus": 5, "marginMode": "REGULAR_MARGIN"}


class Account(Endpoints):
    def routes(self) -> list[Route]:
        return [
            Route(
                "GET", "/v5/user/query-api", lambda call: {"readOnly": 0, "unified": 0, "uta": 1}, "signed"
            ),
            Route("GET", "/v5/account/info", lambda call: _UNIFIED_ACCOUNT, "signed"),
            Route("GET", "/v5/asset/coin/query-info", lambda call: {"rows": []}, "signed"),
            Route("GET", "/v5/account/wallet-balance", self._wallet, "signed"),
            Route("GET", "/v5/account/fee-rate", self._fee_rates, "signed"),
            Route("GET", "/v5/position/list", self._positions, "signed"),
            Route("POST", "/v5/position/switch-mode", self._set_mode, "signed"),
            Route("POST", "/v5/position/set-leverage", self._set_leverage, "signed"),
        ]

    def _wallet(self, call: Call) -> Json:
        call.parameters.choice("accountType", ["UNIFIED"])
        return {"list": [shapes.wallet_row(self._floor)]}

    def _fee_rates(self, call: Call) -> Json:
        rates = dict(zip(("makerFeeRate", "takerFeeRate"), map(money, fee_rates(self._floor)), strict=True))
        return {"list": [{"symbol": listing.name} | rates for listing in self._gateway.listings(call)]}

    def _positions(self, call: Call) -> Json:
        """A flat symbol shows only when it is asked for by name."""
        if call.parameters.choice("category", ("linear", "inverse")) == "inverse":
            return listed([]) | {"category": "inverse"}  # ccxt's watch_positions hangs if this is refused
        if not call.parameters.keys() & {"symbol", "settleCoin"}:
            raise BadParameter("symbol or settleCoin")
        rows = (
            shapes.position_row(self._floor, listing, index)
            for listing in self._gateway.listings(call)
            for index in ((1, 2) if self._site.is_hedged else (0,))
        )
        return listed([row for row in rows if row["side"] or "symbol" in call.parameters])

    def _set_mode(self, call: Call) -> Json:
        is_hedged = call.parameters.choice("mode", ("0", "3")) == "3"
        if is_hedged == self._site.is_hedged:
            raise Refusal(110025, "Position mode is not modified")
        if self._ledger.working:
            raise Refusal(110028, "You have existing open orders, so the position mode cannot be switched")
        if self._floor.has_position:
            raise Refusal(110024, "You have an existing position, so the position mode cannot be switched")
        self._site.is_hedged = is_hedged
        return {}

    def _set_leverage(self, call: Call) -> Json:
        listing, leverage = self._gateway.listing(call), call.parameters.units("buyLeverage") / UNITS
        if not 1 <= leverage <= margin_tiers(self._floor, listing)[0].leverage:
            raise BadParameter("leverage")
        if leverage == position_figures(self._floor, listing).leverage:
            raise Refusal(110043, "leverage not modified")
        set_leverage(self._floor, listing, leverage)
        return {}
