"""Sets a journal, read by plain SQL, beside the local exchange's own record."""

from collections import Counter

from tapewise.replay.exchange.ledger import FEE_ASSET_PRICE
from tapewise.service.execution.live.ledger import PROTECTIVE_MARK
from tapewise.service.risk.status import RiskState

from campaign.trader import LIMITS
from support.exchange import SPOT
from support.live import journal_rows

UNIT, MS, MINUTE = 10**8, 10**6, 60 * 10**9
_MOST = {coin + "USDT": round(size * UNIT) for coin, size in LIMITS["max_position"].items()}
HELD_BEFORE = {"BTCUSDT": 0.5}  # on spot
_MARKET = "replace(replace(market, '-SWAP', ''), '-', '')"
_KINDS = {
    "referral": "rebate",
    "rebate": "rebate",
    "transfer": "transfer",
    "special_funding": "funding",
    "insurance": "charge",
}


def violations(exchange, venue, state):
    for check in (_orders, _fills, _balances, _limits, _halts):
        yield from check(exchange, state)
    for check in (_incomes, _totals):
        yield from check(exchange, _incomes_at(exchange, venue), state)


def _incomes_at(exchange, venue):
    """Kind, time and amount. Spot tells no kind, and OKX pays a rebate by a transfer."""
    kinds = {
        name: "transfer" if venue == SPOT or (venue, kind) == ("okx", "rebate") else kind
        for name, kind in _KINDS.items()
    }
    incomes = [i for i in exchange._core.ledger.incomes if i.asset == "USDT"]
    funding = [
        ("funding", f.ts_ns // MS, -round(f.fee * UNIT)) for f in exchange.fills if f.kind == "funding"
    ]
    return funding + [(kinds[i.kind], i.ts_ns // MS, round(i.amount * UNIT)) for i in incomes]


def _as_booked(fill):
    """The quantity, fee and currency. A fee that comes out of the coin is booked as what it cost."""
    if fill.fee_asset in ("USDT", "BNB"):
        return fill.qty, fill.fee + fill.tax, fill.fee_asset
    return fill.qty - round(fill.fee * UNIT), fill.price / UNIT * fill.fee, "USDT"


def _orders(exchange, state):
    ours = [order for order in exchange.orders if not order.is_foreign]
    for client_id, count in Counter(order.client_id for order in ours).items():
        if count > 1:
            yield f"{client_id} was placed {count} times"
    rows = journal_rows(state, f"SELECT client_id, state, filled, {_MARKET}, side, price, qty FROM orders")
    journalled = {row[0]: row[1:] for row in rows}
    for order in ours:
        own_state, *terms = journalled.pop(order.client_id, ["missing"])
        # A refusal whose reply was lost leaves no trace, and a liquidation's cancels show as expiries.
        alike = {"rejected": ("lost",), "canceled": ("expired",) if order.reason else ()}.get(order.state, ())
        if own_state not in (order.state, *alike):
            yield f"{order.client_id} is {order.state} at the venue but {own_state} in the journal"
        elif terms != [order.filled, order.symbol, order.side, order.price, order.qty]:
            yield f"{order.client_id} is {order} at the venue but {terms} in the journal"
    for client_id, (own_state, *_) in journalled.items():
        if own_state not in ("rejected", "lost"):
            yield f"{client_id} is {own_state} in the journal but never reached the venue"
    for order in exchange.orders:
        if order.is_foreign and order.state == "canceled" and not order.reason and order.client_id:
            yield f"{order.client_id} is not ours, and was cancelled"


def _fills(exchange, state):
    theirs = Counter()
    for fill in (fill for fill in exchange.fills if fill.kind != "funding"):
        qty, fee, asset = _as_booked(fill)
        deal = fill.side, fill.price, qty, fill.order.client_id
        theirs[fill.symbol, fill.kind, fill.ts_ns // MS, round(fee * UNIT), asset, *deal] += 1
    query = f"""SELECT {_MARKET}, replace(kind, 'fill', 'trade'), ts_ns / {MS}, paid, currency,
        side, price, qty, iif(kind = 'fill', client_id, '') FROM entries WHERE qty"""
    ours = Counter((*row[:3], round(row[3] * UNIT), *row[4:]) for row in journal_rows(state, query))
    yield from (f"the journal lacks {fill}" for fill in theirs - ours)
    yield from (f"the venue lacks {fill}" for fill in ours - theirs)


def _incomes(exchange, incomes, state):
    """On spot no list has them. What the stream missed is booked as unexplained, which the totals check."""
    is_spot = exchange._core.is_spot
    query = f"SELECT kind, ts_ns / {MS}, round(-paid * {UNIT}) FROM entries WHERE NOT qty"
    theirs, ours = Counter(incomes), Counter(journal_rows(state, query))
    yield from (f"the journal lacks {income}" for income in theirs - ours if not is_spot)
    strays = (income for income in ours - theirs if not (is_spot and income[0] == "unexplained"))
    yield from (f"the venue lacks {income}" for income in strays)


def _totals(exchange, incomes, state):
    fills = [_as_booked(fill) for fill in exchange.fills if fill.kind != "funding"]
    fees = sum(fee * (FEE_ASSET_PRICE if asset == "BNB" else 1) for _, fee, asset in fills)
    moved = sum(amount / UNIT for kind, _, amount in incomes if kind == "transfer")
    [totals] = journal_rows(state, "SELECT fills, fees, transfers FROM totals")
    if any(abs(ours - theirs) > 1e-3 for ours, theirs in zip(totals, (len(fills), fees, moved), strict=True)):
        yield f"fills, fees and transfers are {len(fills), fees, moved} at the venue but {totals} in totals"


def _balances(exchange, state):
    is_spot = exchange._core.is_spot
    rows = journal_rows(state, f"SELECT {_MARKET}, qty, entry_price FROM holdings")
    positions = {
        market: (qty + round(HELD_BEFORE.get(market, 0) * UNIT) * is_spot) / UNIT for market, qty, _ in rows
    }
    if positions != exchange.positions():
        yield f"the positions are {exchange.positions()} at the venue but {positions} in the journal"
    [(wallet,)] = journal_rows(state, "SELECT wallet FROM account")
    wallet -= is_spot * sum(qty / UNIT * price for _, qty, price in rows)
    if abs(wallet - exchange.balances()["USDT"]) > 1e-5:
        yield f"the wallet is {exchange.balances()['USDT']} at the venue but {wallet} in the journal"


def _limits(exchange, state):
    """An order that is on its way to turn a position round goes further by what a stop closes meanwhile."""
    held, stopped = Counter(), Counter()
    for fill in (fill for fill in exchange.fills if fill.kind != "funding"):
        if fill.kind == "liquidation":
            break  # an order that was on its way to close the position now opens one
        held[fill.symbol] += fill.side * _as_booked(fill)[0]
        if PROTECTIVE_MARK in fill.order.client_id:
            stopped[fill.symbol, fill.side] = fill.order.filled
        if fill.side * held[fill.symbol] > _MOST[fill.symbol] + stopped[fill.symbol, fill.side]:
            yield f"the position in {fill.symbol} reached {held[fill.symbol] / UNIT}"
    for order in exchange.orders:
        if (
            not order.is_foreign
            and order.limit_price / UNIT * order.qty / UNIT > LIMITS["max_order_notional"]
        ):
            yield f"{order.client_id} is over max_order_notional"
    query = "SELECT created_ns FROM orders WHERE NOT is_protective ORDER BY 1"
    times = [created for (created,) in journal_rows(state, query)]
    if any(
        b - a < MINUTE - 10**9 for a, b in zip(times, times[LIMITS["max_orders_per_minute"] :], strict=False)
    ):
        yield "the order rate was passed"


def _halts(exchange, state):
    """Agreement that came from adopting the venue's figures is no agreement."""
    for (text,) in journal_rows(state, "SELECT text FROM notes"):
        is_change_of_state = text.startswith(tuple(RiskState))  # restarts and lost feeds are noted too
        if is_change_of_state and "the venue forced" not in text.splitlines()[-1]:
            yield f"trading was restricted: {text}"
