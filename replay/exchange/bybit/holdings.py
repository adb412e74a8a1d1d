"""Positions and the wallet in Bybit's words. A query and a stream use the same rows."""

from tapewise.replay.exchange.core import ExchangeCore
from tapewise.replay.exchange.figures import account_figures, largest_tier, position_figures
from tapewise.replay.exchange.ledger import FEE_ASSET, FEE_ASSET_PRICE
from tapewise.replay.exchange.listing import MARGIN_ASSET, Listing
from tapewise.replay.exchange.wire import Json, decimal, money, ms

# The fields of what is not served: a position's own stops, deleveraging and borrowing.
_PLAIN_POSITION = dict.fromkeys(
    ("takeProfit", "stopLoss", "bustPrice", "sessionAvgPrice", "leverageSysUpdatedTime", "mmrSysUpdatedTime"),
    "",
) | {
    "trailingStop": "0",
    "tpslMode": "Full",
    "positionBalance": "0",
    "autoAddMargin": 0,
    "adlRankIndicator": 0,
    "isReduceOnly": False,
}
_PLAIN_COIN = (
    dict.fromkeys(
        ("unrealisedPnl", "cumRealisedPnl", "totalOrderIM", "totalPositionIM", "totalPositionMM"), "0"
    )
    | dict.fromkeys(("locked", "bonus", "borrowAmount", "accruedInterest", "spotHedgingQty"), "0")
    | dict.fromkeys(("availableToBorrow", "availableToWithdraw"), "")
    | dict.fromkeys(("collateralSwitch", "marginCollateral"), True)
)


def position_row(core: ExchangeCore, listing: Listing, index: int = 0) -> Json:
    """`index` is 0 in one-way mode, and in hedge mode 1 for the long side and 2 for the short."""
    position = position_figures(core, listing)
    qty = (position.qty, max(position.qty, 0), min(position.qty, 0))[index]
    holding, tier = core.ledger.holdings[listing.name], largest_tier(core, listing, position.leverage)
    return _PLAIN_POSITION | {
        "category": "linear",
        "positionIdx": index,
        "symbol": listing.name,
        "side": "" if qty == 0 else "Buy" if qty > 0 else "Sell",
        "size": decimal(abs(qty)),
        "avgPrice": money(position.entry_price),
        "entryPrice": money(position.entry_price),
        "positionValue": money(abs(position.notional)),
        "tradeMode": 0,
        "positionStatus": "Normal",
        "leverage": money(position.leverage),
        "markPrice": decimal(position.mark),
        "liqPrice": money(position.liquidation_price) if position.liquidation_price else "",
        "positionIM": money(position.position_margin),
        "positionMM": money(position.maintenance_margin),
        "unrealisedPnl": money(position.unrealized),
        "cumRealisedPnl": money(holding.realized - holding.costs),
        "riskId": tier.number,
        "riskLimitValue": str(int(tier.cap)),
        "seq": holding.last_fill_id,
        "createdTime": str(ms(core.cursor.first_ns)),
        "updatedTime": str(ms(core.now_ns)),
    }


def wallet_row(core: ExchangeCore, coin: str = MARGIN_ASSET) -> Json:
    """With another `coin`, that is the account's collateral."""
    account = account_figures(core)
    realized = sum(holding.realized - holding.costs for holding in core.ledger.holdings.values())
    coins = [
        _PLAIN_COIN
        | {
            "coin": coin,
            "equity": money(account.equity),
            "walletBalance": money(account.wallet),
            "unrealisedPnl": money(account.unrealized),
            "usdValue": money(account.equity),
            "cumRealisedPnl": money(realized),
            "totalOrderIM": money(account.order_margin),
            "totalPositionIM": money(account.position_margin),
            "totalPositionMM": money(account.maintenance_margin),
        }
    ]
    if balance := core.ledger.fee_asset_balance:
        amounts = dict.fromkeys(("equity", "walletBalance"), money(balance))
        coins.append(
            _PLAIN_COIN | amounts | {"coin": FEE_ASSET, "usdValue": money(balance * FEE_ASSET_PRICE)}
        )
    return {
        "accountType": "UNIFIED",
        "accountIMRate": money(account.initial_margin / account.equity if account.equity > 0 else 0),
        "accountMMRate": money(account.maintenance_margin / account.equity if account.equity > 0 else 0),
        "accountLTV": "0",
        "totalEquity": money(account.equity),
        "totalWalletBalance": money(account.wallet),
        "totalMarginBalance": money(account.equity),
        "totalAvailableBalance": money(account.available),
        "totalPerpUPL": money(account.unrealized),
        "totalInitialMargin": money(account.initial_margin),
        "totalMaintenanceMargin": money(account.maintenance_margin),
        "coin": coins,
    }
