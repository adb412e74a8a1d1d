"""Binance's endpoints for balances, positions and account settings."""

from collections.abc import Iterator

from tapewise.replay.exchange.binance.shapes import INCOME_NAMES
from tapewise.replay.exchange.binance.trading import page
from tapewise.replay.exchange.figures import (
    AccountFigures,
    account_figures,
    fee_rates,
    margin_tiers,
    position_figures,
    set_leverage,
)
from tapewise.replay.exchange.gateway import Call, Endpoints, Route
from tapewise.replay.exchange.ledger import FEE_ASSET
from tapewise.replay.exchange.listing import MARGIN_ASSET, Listing
from tapewise.replay.exchange.wire import DAY_MS, Json, Refusal, decimal, money, ms


class Account(Endpoints):
    def routes(self) -> list[Route]:
        return [
            Route("GET", "/fapi/{version:v[23]}/account", self._account, "signed", weight=5),
            Route("GET", "/fapi/{version:v[23]}/balance", lambda call: self._assets(), "signed", weight=5),
            Route("GET", "/fapi/{version:v[23]}/positionRisk", self._positions, "signed", weight=5),
            Route("GET", "/fapi/v1/accountConfig", self._settings, "signed", weight=5),
            Route("GET", "/sapi/v1/account/apiRestrictions", self._key_rights, "signed", weight=0),
            Route("GET", "/fapi/v1/symbolConfig", self._symbol_settings, "signed", weight=5),
            Route("GET", "/fapi/v1/leverageBracket", self._brackets, "signed"),
            Route("GET", "/fapi/v1/commissionRate", self._fee_rates, "signed", weight=20),
            Route("GET", "/fapi/v1/income", self._income, "signed", weight=30),
            Route("GET", "/fapi/v1/positionSide/dual", self._mode, "signed", weight=30),
            Route("POST", "/fapi/v1/positionSide/dual", self._set_mode, "signed"),
            Route("POST", "/fapi/v1/leverage", self._set_leverage, "signed"),
            Route("POST", "/fapi/v1/marginType", self._set_margin_type, "signed"),
            # With keys, ccxt asks the spot API for these before it loads any market.
            Route("GET", "/sapi/v1/capital/config/getall", lambda call: [], "signed", weight=0),
            Route("GET", "/sapi/v1/margin/{pairs:(isolated/)?allPairs}", lambda call: [], "key", weight=0),
        ]

    def _account(self, call: Call) -> Json:
        totals = _margins(account_figures(self._floor))
        return {f"total{name[0].upper()}{name[1:]}": value for name, value in totals.items()} | {
            "availableBalance": totals["availableBalance"],
            "assets": self._assets(),
            "positions": self._positions(call),
        }

    def _assets(self) -> list[Json]:
        assets = {MARGIN_ASSET: account_figures(self._floor)}
        if self._site.account_kind == "credits":
            assets = {MARGIN_ASSET: AccountFigures(0, 0, 0, 0, 0), "BNFCR": assets[MARGIN_ASSET]}
        if balance := self._ledger.fee_asset_balance:
            assets[FEE_ASSET] = AccountFigures(balance, 0, 0, 0, 0)
        return [
            {"asset": asset, "balance": money(figures.wallet), "updateTime": ms(self._floor.now_ns)}
            | _margins(figures)
            for asset, figures in assets.items()
        ]

    def _positions(self, call: Call) -> list[Json]:
        """Version 3 leaves out the symbols that have neither a position nor an order."""
        busy = {order.symbol for order in self._ledger.working.values()}
        rows = (self._position(listing) for listing in self._gateway.listings(call))
        shows_all = call.request.match_info["version"] == "v2"
        return [row for row in rows if shows_all or row["positionAmt"] != "0" or row["symbol"] in busy]

    def _position(self, listing: Listing) -> Json:
        position = position_figures(self._floor, listing)
        return {
            "symbol": listing.name,
            "positionSide": ("SHORT" if position.qty < 0 else "LONG") if self._site.is_hedged else "BOTH",
            "positionAmt": decimal(position.qty),
            "entryPrice": money(position.entry_price),
            "markPrice": decimal(position.mark),
            "unRealizedProfit": money(position.unrealized),
            "unrealizedProfit": money(position.unrealized),
            "liquidationPrice": money(position.liquidation_price),
            "notional": money(position.notional),
            "marginAsset": MARGIN_ASSET,
            "isolatedMargin": "0",
            "isolatedWallet": "0",
            "initialMargin": money(position.position_margin + position.order_margin),
            "maintMargin": money(position.maintenance_margin),
            "positionInitialMargin": money(position.position_margin),
            "openOrderInitialMargin": money(position.order_margin),
            "updateTime": ms(self._floor.now_ns),
        }

    def _settings(self, call: Call) -> Json:
        return {
            "feeTier": self._floor.venue.fees.tier,
            "canTrade": True,
            "canDeposit": True,
            "canWithdraw": True,
            "dualSidePosition": self._site.is_hedged,
            "multiAssetsMargin": self._site.account_kind != "single_asset",
            "updateTime": 0,
            "tradeGroupId": -1,
        }

    def _key_rights(self, call: Call) -> Json:
        rights = {"enableFutures": self._site.key_can_trade, "enableWithdrawals": self._site.key_can_withdraw}
        return {"ipRestrict": True, "enableReading": True} | rights

    def _symbol_settings(self, call: Call) -> list[Json]:
        return [
            {
                "symbol": listing.name,
                "marginType": "CROSSED",
                "leverage": int(position_figures(self._floor, listing).leverage),
            }
            for listing in self._gateway.listings(call)
        ]

    def _brackets(self, call: Call) -> list[Json]:
        return [
            {
                "symbol": listing.name,
                "brackets": [
                    {
                        "bracket": tier.number,
                        "initialLeverage": int(tier.leverage),
                        "notionalFloor": tier.floor,
                        "notionalCap": tier.cap,
                        "maintMarginRatio": tier.maintenance_rate,
                        "cum": tier.discount,
                    }
                    for tier in margin_tiers(self._floor, listing)
                ],
            }
            for listing in self._gateway.listings(call)
        ]

    def _fee_rates(self, call: Call) -> Json:
        maker, taker = map(money, fee_rates(self._floor))
        symbol = self._gateway.listing(call).name
        return {"symbol": symbol, "makerCommissionRate": maker, "takerCommissionRate": taker}

    def _income(self, call: Call) -> list[Json]:
        symbol, kind = self._gateway.symbol(call), call.parameters.get("incomeType")
        rows = (
            (row["tranId"], ts_ns, row)
            for ts_ns, row in sorted(self._income_rows(), key=lambda each: each[0])
            if symbol in (None, row["symbol"]) and kind in (None, row["incomeType"])
        )
        return page(call, rows, "", self._floor.now_ns, 90 * DAY_MS)

    def _income_rows(self) -> Iterator[tuple[int, Json]]:
        fills, incomes = self._ledger.listed_money()
        for fill in fills:
            is_funding = fill.kind == "funding"
            ids = fill.symbol, fill.ts_ns, fill.fill_id, "" if is_funding else str(fill.fill_id)
            if fill.realized:
                yield _income_row(*ids, "REALIZED_PNL", fill.realized)
            if paid := fill.fee + fill.tax:
                yield _income_row(*ids, "FUNDING_FEE" if is_funding else "COMMISSION", -paid, fill.fee_asset)
        for income in incomes:
            ids = income.symbol, income.ts_ns, income.income_id, ""
            yield _income_row(*ids, INCOME_NAMES[income.kind][0], income.amount)

    def _mode(self, call: Call) -> Json:
        return {"dualSidePosition": self._site.is_hedged}

    def _set_mode(self, call: Call) -> Json:
        is_hedged = call.parameters.flag("dualSidePosition")
        if is_hedged == self._site.is_hedged:
            raise Refusal(-4059, "No need to change position side.")
        if self._ledger.working:
            raise Refusal(-4067, "Position side cannot be changed if there exists open orders.")
        if self._floor.has_position:
            raise Refusal(-4068, "Position side cannot be changed if there exists position.")
        self._site.is_hedged = is_hedged
        return {"code": 200, "msg": "success"}

    def _set_leverage(self, call: Call) -> Json:
        listing, leverage = self._gateway.listing(call), call.parameters.integer("leverage", least=1)
        if leverage > margin_tiers(self._floor, listing)[0].leverage:
            raise Refusal(-4028, f"Leverage {leverage} is not valid")
        set_leverage(self._floor, listing, leverage)
        return {"symbol": listing.name, "leverage": leverage}

    def _set_margin_type(self, call: Call) -> Json:
        if call.parameters.choice("marginType", ("CROSSED", "ISOLATED")) == "CROSSED":
            raise Refusal(-4046, "No need to change margin type.")
        raise Refusal(-4168, "This account trades in cross margin only.")


def _income_row(
    symbol: str, ts_ns: int, row_id: int, trade_id: str, kind: str, amount: float, asset: str = MARGIN_ASSET
) -> tuple[int, Json]:
    ids = {"symbol": symbol, "time": ms(ts_ns), "tranId": row_id, "tradeId": trade_id}
    return ts_ns, ids | {"incomeType": kind, "info": kind, "income": money(amount), "asset": asset}


def _margins(figures: AccountFigures) -> Json:
    return {
        "walletBalance": money(figures.wallet),
        "crossWalletBalance": money(figures.wallet),
        "unrealizedProfit": money(figures.unrealized),
        "crossUnPnl": money(figures.unrealized),
        "marginBalance": money(figures.equity),
        "maintMargin": money(figures.maintenance_margin),
        "initialMargin": money(figures.initial_margin),
        "positionInitialMargin": money(figures.position_margin),
        "openOrderInitialMargin": money(figures.order_margin),
        "availableBalance": money(figures.available),
    }
