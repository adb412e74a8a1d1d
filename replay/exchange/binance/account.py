"""Binance's endpoints for balances, positions and income."""

from collections.abc import Iterator

from tapewise.replay.exchange.binance.settings import account_settings, max_notional
from tapewise.replay.exchange.binance.shapes import INCOME_NAMES
from tapewise.replay.exchange.binance.trading import page
from tapewise.replay.exchange.figures import AccountFigures, account_figures, open_notionals, position_figures
from tapewise.replay.exchange.gateway import ApiCall, Endpoints, Route
from tapewise.replay.exchange.ledger import FEE_ASSET
from tapewise.replay.exchange.listing import MARGIN_ASSET, Listing
from tapewise.replay.exchange.wire import DAY_MS, Json, decimal, money, ms


class Account(Endpoints):
    def routes(self) -> list[Route]:
        return [
            Route("GET", "/fapi/{version:v[23]}/account", self._account, "signed", weight=5),
            Route("GET", "/fapi/{version:v[23]}/balance", lambda call: self._assets(), "signed", weight=5),
            Route("GET", "/fapi/{version:v[23]}/positionRisk", self._positions, "signed", weight=5),
            Route("GET", "/fapi/v1/income", self._income, "signed", weight=30),
        ]

    def _account(self, call: ApiCall) -> Json:
        totals = _margins(figures := account_figures(self._core))
        is_v2 = call.request.match_info["version"] == "v2"
        return {f"total{name[0].upper()}{name[1:]}": value for name, value in totals.items()} | {
            **(account_settings(self._site) | {"feeBurn": False} if is_v2 else {}),
            "availableBalance": totals["availableBalance"],
            "maxWithdrawAmount": _withdrawable(figures),
            "assets": self._assets(),
            "positions": self._positions(call),
        }

    def _assets(self) -> list[Json]:
        assets = {MARGIN_ASSET: account_figures(self._core)}
        if self._site.account_kind == "credits":
            assets = {MARGIN_ASSET: AccountFigures(0, 0, 0, 0, 0), "BNFCR": assets[MARGIN_ASSET]}
        if balance := self._ledger.fee_asset_balance:
            assets[FEE_ASSET] = AccountFigures(balance, 0, 0, 0, 0)
        return [
            {"asset": asset, "balance": money(figures.wallet), "updateTime": ms(self._core.now_ns)}
            | {"accountAlias": "local", "marginAvailable": True, "maxWithdrawAmount": _withdrawable(figures)}
            | _margins(figures)
            for asset, figures in assets.items()
        ]

    def _positions(self, call: ApiCall) -> list[Json]:
        """Version 3 leaves out the symbols that have neither a position nor an order."""
        busy = {order.symbol for order in self._ledger.working.values()}
        listings = self._gateway.listings(call)
        if call.request.match_info["version"] == "v2":
            return [self._position(listing) | self._position_settings(listing) for listing in listings]
        return [
            row for row in map(self._position, listings) if row["positionAmt"] != "0" or row["symbol"] in busy
        ]

    def _position_settings(self, listing: Listing) -> Json:
        """Version 3 leaves these to `symbolConfig`."""
        leverage, is_isolated = (
            position_figures(self._core, listing).leverage,
            self._core.market(listing).is_isolated,
        )
        return {
            "leverage": str(int(leverage)),
            "marginType": "isolated" if is_isolated else "cross",
            "isolated": bool(is_isolated),
            "isAutoAddMargin": "false",
        } | dict.fromkeys(("maxNotional", "maxNotionalValue"), max_notional(self._core, listing, leverage))

    def _position(self, listing: Listing) -> Json:
        position = position_figures(self._core, listing)
        bids, asks = open_notionals(self._core, listing.name)
        return {
            "symbol": listing.name,
            "positionSide": ("SHORT" if position.qty < 0 else "LONG") if self._site.is_hedged else "BOTH",
            "positionAmt": decimal(position.qty),
            "entryPrice": money(position.entry_price),
            "breakEvenPrice": money(self._ledger.holdings[listing.name].break_even_price),
            "markPrice": decimal(position.mark),
            "unRealizedProfit": money(position.unrealized),
            "unrealizedProfit": money(position.unrealized),
            "liquidationPrice": money(position.liquidation_price),
            "notional": money(position.notional),
            "marginAsset": MARGIN_ASSET,
            "isolatedMargin": money((position.position_margin + position.unrealized) * position.is_isolated),
            "isolatedWallet": money(position.position_margin * position.is_isolated),
            "initialMargin": money(position.position_margin + position.order_margin),
            "maintMargin": money(position.maintenance_margin),
            "positionInitialMargin": money(position.position_margin),
            "openOrderInitialMargin": money(position.order_margin),
            "bidNotional": money(bids),
            "askNotional": money(asks),
            "adl": 0,
            "updateTime": ms(self._core.now_ns),
        }

    def _income(self, call: ApiCall) -> list[Json]:
        symbol, kind = self._gateway.symbol(call), call.parameters.get("incomeType")
        rows = (
            (row["tranId"], ts_ns, row)
            for ts_ns, row in sorted(self._income_rows(), key=lambda each: each[0])
            if symbol in (None, row["symbol"]) and kind in (None, row["incomeType"])
        )
        return page(call, rows, "", self._core.now_ns, 90 * DAY_MS)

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


def _income_row(
    symbol: str, ts_ns: int, row_id: int, trade_id: str, kind: str, amount: float, asset: str = MARGIN_ASSET
) -> tuple[int, Json]:
    ids = {"symbol": symbol, "time": ms(ts_ns), "tranId": row_id, "tradeId": trade_id}
    return ts_ns, ids | {"incomeType": kind, "info": kind, "income": money(amount), "asset": asset}


def _withdrawable(figures: AccountFigures) -> str:
    return money(min(figures.available, figures.wallet))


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
