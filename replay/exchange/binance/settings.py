"""Binance's endpoints for the account's settings: modes, leverage, fees and the key's rights."""

from tapewise.replay.exchange.core import ExchangeCore
from tapewise.replay.exchange.figures import (
    fee_rates,
    largest_tier,
    margin_tiers,
    position_figures,
    set_leverage,
)
from tapewise.replay.exchange.gateway import ApiCall, Endpoints, Route
from tapewise.replay.exchange.listing import Listing
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.wire import Json, Refusal, money


class Settings(Endpoints):
    def routes(self) -> list[Route]:
        return [
            Route("GET", "/fapi/v1/accountConfig", self._settings, "signed", weight=5),
            Route("GET", "/fapi/v1/symbolConfig", self._symbol_settings, "signed", weight=5),
            Route("GET", "/fapi/v1/leverageBracket", self._brackets, "signed"),
            Route("GET", "/fapi/v1/commissionRate", self._fee_rates, "signed", weight=20),
            Route("GET", "/fapi/v1/positionSide/dual", self._mode, "signed", weight=30),
            Route("POST", "/fapi/v1/positionSide/dual", self._set_mode, "signed"),
            Route("POST", "/fapi/v1/leverage", self._set_leverage, "signed"),
            Route("POST", "/fapi/v1/marginType", self._set_margin_type, "signed"),
        ]

    def _settings(self, call: ApiCall) -> Json:
        return account_settings(self._site) | self._mode(call)

    def _symbol_settings(self, call: ApiCall) -> list[Json]:
        return [
            self._leverage(listing, int(position_figures(self._core, listing).leverage))
            | {
                "marginType": "ISOLATED" if self._core.market(listing).is_isolated else "CROSSED",
                "isAutoAddMargin": False,
            }
            for listing in self._gateway.listings(call)
        ]

    def _leverage(self, listing: Listing, leverage: int) -> Json:
        most = max_notional(self._core, listing, leverage)
        return {"symbol": listing.name, "leverage": leverage, "maxNotionalValue": most}

    def _brackets(self, call: ApiCall) -> list[Json]:
        return [
            {
                "symbol": listing.name,
                "brackets": [
                    {
                        "bracket": tier.number,
                        "initialLeverage": int(tier.leverage),
                        "notionalFloor": int(tier.floor),
                        "notionalCap": int(tier.cap),
                        "maintMarginRatio": tier.maintenance_rate,
                        "cum": tier.discount,
                    }
                    for tier in margin_tiers(self._core, listing)
                ],
            }
            for listing in self._gateway.listings(call)
        ]

    def _fee_rates(self, call: ApiCall) -> Json:
        maker, taker = map(money, fee_rates(self._core))
        symbol = self._gateway.listing(call).name
        return {"symbol": symbol, "makerCommissionRate": maker, "takerCommissionRate": taker}

    def _mode(self, call: ApiCall) -> Json:
        return {"dualSidePosition": self._site.is_hedged}

    def _set_mode(self, call: ApiCall) -> Json:
        is_hedged = call.parameters.flag("dualSidePosition")
        if is_hedged == self._site.is_hedged:
            raise Refusal(-4059, "No need to change position side.")
        if self._ledger.working:
            raise Refusal(-4067, "Position side cannot be changed if there exists open orders.")
        if self._core.has_position:
            raise Refusal(-4068, "Position side cannot be changed if there exists position.")
        self._site.is_hedged = is_hedged
        return {"code": 200, "msg": "success"}

    def _set_leverage(self, call: ApiCall) -> Json:
        listing, leverage = self._gateway.listing(call), call.parameters.integer("leverage", least=1)
        if leverage > margin_tiers(self._core, listing)[0].leverage:
            raise Refusal(-4028, f"Leverage {leverage} is not valid")
        set_leverage(self._core, listing, leverage)
        return self._leverage(listing, leverage)

    def _set_margin_type(self, call: ApiCall) -> Json:
        market = self._core.market(listing := self._gateway.listing(call))
        is_isolated = call.parameters.choice("marginType", ("CROSSED", "ISOLATED")) == "ISOLATED"
        if is_isolated == market.is_isolated:
            raise Refusal(-4046, "No need to change margin type.")
        if market.position.qty:
            raise Refusal(-4048, "Margin type cannot be changed if there exists position.")
        if self._ledger.working_in(listing.name):
            raise Refusal(-4047, "Margin type cannot be changed if there exists open orders.")
        market.is_isolated = is_isolated
        return {"code": 200, "msg": "success"}


def account_settings(site: Site) -> Json:
    return {
        "feeTier": site.core.venue.fees.tier,
        "canTrade": True,
        "canDeposit": True,
        "canWithdraw": True,
        "multiAssetsMargin": site.account_kind != "single_asset",
        "updateTime": 0,
        "tradeGroupId": -1,
    }


def max_notional(core: ExchangeCore, listing: Listing, leverage: float) -> str:
    return str(int(largest_tier(core, listing, leverage).cap))
