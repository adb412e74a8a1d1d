"""Orders and fills in Binance's words."""

from tapewise.replay.exchange.listing import MARGIN_ASSET
from tapewise.replay.exchange.records import ExchangeOrder, Fill, Income
from tapewise.replay.exchange.wire import Json, Refusal, decimal, money, ms
from tapewise.venue.messages import BUY, Reason, Tif

TIFS = {"GTC": Tif.GTC, "IOC": Tif.IOC, "GTX": Tif.POST_ONLY}
# For each kind of income: its type in the list, and its reason on the stream.
INCOME_NAMES = {
    "referral": ("REFERRAL_KICKBACK", "ADMIN_DEPOSIT"),
    "rebate": ("COMMISSION_REBATE", "ADMIN_DEPOSIT"),
    "transfer": ("TRANSFER", "ASSET_TRANSFER"),
    "special_funding": ("SPECIAL_FUNDING_FEE", "FUNDING_FEE"),
    "insurance": ("INSURANCE_CLEAR", "INSURANCE_CLEAR"),
}
_TIF_NAMES = {tif: name for name, tif in TIFS.items()}
_EXPIRY_CODES = {Reason.NO_LIQUIDITY: "2", Reason.REDUCE_ONLY: "4", Reason.LIQUIDATION: "5"}
_REFUSALS = {
    Reason.OUTAGE: (-1008, "Server is currently overloaded with other requests.", 503),
    Reason.RATE_LIMIT: (-1015, "Too many new orders.", 429),
    Reason.TOO_MANY_ORDERS: (-2025, "Reach max open order limit.", 400),
    Reason.DUPLICATE_ORDER_ID: (-4116, "ClientOrderId is duplicated.", 400),
    Reason.UNKNOWN_ORDER: (-2011, "Unknown order sent.", 400),
    Reason.TICK_SIZE: (-4014, "Price not increased by tick size.", 400),
    Reason.LOT_SIZE: (-1111, "Precision is over the maximum defined for this asset.", 400),
    Reason.MIN_NOTIONAL: (
        -4164,
        "Order's notional is below the minimum (unless you choose reduce only).",
        400,
    ),
    Reason.REDUCE_ONLY: (-2022, "ReduceOnly Order is rejected.", 400),
    Reason.INSUFFICIENT_MARGIN: (-2019, "Margin is insufficient.", 400),
    Reason.WOULD_TRIGGER: (-2021, "Order would immediately trigger.", 400),
    Reason.POST_ONLY_WOULD_CROSS: (-5022, "The Post Only order could not be executed as maker.", 400),
}


def refusal_for(reason: Reason) -> Refusal:
    return Refusal(*_REFUSALS[reason])


def client_id(order: ExchangeOrder) -> str:
    """An order that was sent without one gets the venue's."""
    if order.stop_type:  # Binance does not promise that a stop's order has the stop's
        return f"auto{order.order_id}"
    prefix = "settlement_autoclose-" if order.is_settlement else "autoclose-" if order.is_foreign else "auto"
    return order.client_id or f"{prefix}{order.order_id}"


def status(order: ExchangeOrder) -> str:
    if not order.is_done:
        return "PARTIALLY_FILLED" if order.filled else "NEW"
    was_liquidated = order.state == "canceled" and order.reason == Reason.LIQUIDATION
    return "EXPIRED" if was_liquidated else order.state.upper()


def order_row(order: ExchangeOrder) -> Json:
    """What a query shows."""
    totals = {"avgPrice": money(order.average_price), "cumQuote": money(order.filled_value)}
    return order_reply(order) | totals | {"pair": order.symbol, "cumBase": "0", "time": ms(order.created_ns)}


def order_reply(order: ExchangeOrder) -> Json:
    """The answer to an order or a cancel. Since July 2026 it does not say at what price it filled."""
    kind = "MARKET" if order.is_market else "LIMIT"
    return {
        "orderId": order.order_id,
        "symbol": order.symbol,
        "status": status(order),
        "clientOrderId": client_id(order),
        "price": decimal(order.limit_price),
        "origQty": decimal(order.qty),
        "executedQty": decimal(order.filled),
        "cumQty": decimal(order.filled),
        "timeInForce": _TIF_NAMES[order.tif],
        "type": kind,
        "origType": kind,
        "reduceOnly": order.reduce_only,
        "closePosition": False,
        "side": _side(order),
        "positionSide": "BOTH",
        "stopPrice": "0",
        "workingType": "CONTRACT_PRICE",
        "priceProtect": False,
        "priceMatch": "NONE",
        "selfTradePreventionMode": "NONE",
        "goodTillDate": 0,
        "updateTime": ms(order.updated_ns),
    }


def user_trade(fill: Fill) -> Json:
    return {
        "symbol": fill.symbol,
        "id": fill.fill_id,
        "orderId": fill.order.order_id,
        "side": _side(fill.order),
        "price": decimal(fill.price),
        "qty": decimal(fill.qty),
        "realizedPnl": money(fill.realized),
        "marginAsset": MARGIN_ASSET,
        "pair": fill.symbol,
        "baseQty": "0",
        "quoteQty": money(fill.value),
        "commission": money(fill.fee + fill.tax),
        "commissionAsset": fill.fee_asset,
        "time": ms(fill.ts_ns),
        "positionSide": "BOTH",
        "buyer": fill.side == BUY,
        "maker": fill.is_maker,
    }


def order_event(order: ExchangeOrder, fill: Fill | None, bid_notional: float, ask_notional: float) -> Json:
    reply = order_row(order)
    kind = "LIQUIDATION" if fill and fill.kind == "liquidation" else reply["type"]
    update = {
        "s": order.symbol,
        "c": reply["clientOrderId"],
        "S": reply["side"],
        "o": kind,
        "f": reply["timeInForce"],
        "q": reply["origQty"],
        "p": reply["price"],
        "ap": reply["avgPrice"],
        "sp": "0",
        "x": "TRADE" if fill else reply["status"],
        "X": reply["status"],
        "i": order.order_id,
        "l": decimal(fill.qty if fill else 0),
        "z": reply["executedQty"],
        "L": decimal(fill.price if fill else 0),
        "n": money(fill.fee + fill.tax if fill else 0),
        "N": fill.fee_asset if fill else MARGIN_ASSET,
        "T": reply["updateTime"],
        "t": fill.fill_id if fill else 0,
        "b": money(bid_notional),
        "a": money(ask_notional),
        "m": bool(fill and fill.is_maker),
        "R": order.reduce_only,
        "wt": "CONTRACT_PRICE",
        "ot": kind,
        "ps": "BOTH",
        "cp": False,
        "rp": money(fill.realized if fill else 0),
        "pP": False,
        "si": 0,
        "ss": 0,
        "V": reply["selfTradePreventionMode"],
        "pm": reply["priceMatch"],
        "gtd": 0,
        "er": _EXPIRY_CODES.get(order.reason, "0") if reply["status"] == "EXPIRED" else "0",
    }
    if order.state == "rejected":
        update["r"] = str(refusal_for(order.reason).code)
    return {"e": "ORDER_TRADE_UPDATE", "E": update["T"], "T": update["T"], "o": update}


def account_event(fill: Fill, unrealized: float, isolated_margin: float | None) -> Json:
    """For funding in cross margin, Binance sends the balance and the symbol, but no position."""
    is_funding, wallet = fill.kind == "funding", money(fill.wallet)
    position = {
        "s": fill.symbol,
        "pa": decimal(fill.holding.qty),
        "ep": money(fill.holding.entry_price),
        "bep": money(fill.holding.break_even_price),
        "cr": money(fill.holding.realized),
        "up": money(unrealized),
        "mt": "cross" if isolated_margin is None else "isolated",
        "iw": money(isolated_margin or 0),
        "ps": "BOTH",
    }
    update = {
        "m": "FUNDING_FEE" if is_funding else "ORDER",
        "B": [{"a": MARGIN_ASSET, "wb": wallet, "cw": wallet, "bc": money(-fill.fee if is_funding else 0)}],
        **({"P": [], "S": fill.symbol} if is_funding else {"P": [position]}),
    }
    return {"e": "ACCOUNT_UPDATE", "E": ms(fill.ts_ns), "T": ms(fill.ts_ns), "a": update}


def income_event(income: Income) -> Json:
    wallet = money(income.wallet)
    balance = {"a": MARGIN_ASSET, "wb": wallet, "cw": wallet, "bc": money(income.amount)}
    update: Json = {"m": INCOME_NAMES[income.kind][1], "B": [balance], "P": []}
    if update["m"] == "FUNDING_FEE":
        update["S"] = income.symbol
    return {"e": "ACCOUNT_UPDATE", "E": ms(income.ts_ns), "T": ms(income.ts_ns), "a": update}


def _side(order: ExchangeOrder) -> str:
    return "BUY" if order.side == BUY else "SELL"
