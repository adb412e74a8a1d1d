"""Sets a journal, read by plain SQL, beside the local exchange's own record."""

from collections import Counter

from tapewise.replay.exchange.ledger import FEE_ASSET_PRICE
from tapewise.service.risk.status import RiskState

from campaign.trader import LIMITS
from support.live import journal_rows

UNIT, MS, MINUTE = 10**8, 10**6, 60 * 10**9
_MOST = {name.partition("/")[0] + "USDT": round(size * UNIT) for name, size in LIMITS["max_position"].items()}
_KINDS = {
    "referral": "rebate",
    "rebate": "rebate",
    "transfer": "transfer",
    "special_funding": "funding",
    "insurance": "charge",
}


def violations(exchange, state):
    for check in (_orders, _fills, _incomes, _totals, _balances, _limits, _halts):
        yield from check(exchange, state)


def _orders(exchange, state):
    ours = [order for order in exchange.orders if not order.is_foreign]
    for client_id, count in Counter(order.client_id for order in ours).items():
        if count > 1:
            yield f"{client_id} was placed {count} times"
    rows = journal_rows(state, "SELECT client_id, state, filled, market, side, price, qty FROM orders")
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
    theirs = Counter(
        (fill.symbol, fill.kind, fill.ts_ns // MS, round((fill.fee + fill.tax) * UNIT), fill.fee_asset)
        + (
            (0, 0, 0, "")
            if fill.kind == "funding"
            else (fill.side, fill.price, fill.qty, fill.order.client_id)
        )
        for fill in exchange.fills
    )
    ours = Counter(
        journal_rows(
            state,
            f"""SELECT market, replace(kind, 'fill', 'trade'), ts_ns / {MS}, round(paid * {UNIT}), currency,
            side, price, qty, iif(kind = 'fill', client_id, '')
            FROM entries WHERE label IN ('', 'FUNDING_FEE')""",
        )
    )
    yield from (f"the journal lacks {fill}" for fill in theirs - ours)
    yield from (f"the venue lacks {fill}" for fill in ours - theirs)


def _incomes(exchange, state):
    theirs = Counter(
        (_KINDS[income.kind], income.ts_ns // MS, income.amount) for income in exchange._core.ledger.incomes
    )
    query = f"SELECT kind, ts_ns / {MS}, -paid FROM entries WHERE label NOT IN ('', 'FUNDING_FEE')"
    ours = Counter(journal_rows(state, query))
    yield from (f"the journal lacks {income}" for income in theirs - ours)
    yield from (f"the venue lacks {income}" for income in ours - theirs)


def _totals(exchange, state):
    fills = [fill for fill in exchange.fills if fill.kind != "funding"]
    fees = sum(fill.fee * (FEE_ASSET_PRICE if fill.fee_asset == "BNB" else 1) + fill.tax for fill in fills)
    moved = sum(income.amount for income in exchange._core.ledger.incomes if income.kind == "transfer")
    [totals] = journal_rows(state, "SELECT fills, fees, transfers FROM totals")
    if any(abs(ours - theirs) > 1e-3 for ours, theirs in zip(totals, (len(fills), fees, moved), strict=True)):
        yield f"fills, fees and transfers are {len(fills), fees, moved} at the venue but {totals} in totals"


def _balances(exchange, state):
    positions = {
        market: qty / UNIT for market, qty in journal_rows(state, "SELECT market, qty FROM holdings")
    }
    if positions != exchange.positions():
        yield f"the positions are {exchange.positions()} at the venue but {positions} in the journal"
    [(wallet,)] = journal_rows(state, "SELECT wallet FROM account")
    if abs(wallet - exchange.balances()["USDT"]) > 1e-5:
        yield f"the wallet is {exchange.balances()['USDT']} at the venue but {wallet} in the journal"


def _limits(exchange, state):
    for fill in exchange.fills:
        if fill.kind == "liquidation":
            break  # an order that was on its way to close the position now opens one
        if abs(fill.holding.qty) > _MOST[fill.symbol]:
            yield f"the position in {fill.symbol} reached {fill.holding.qty / UNIT}"
    for order in exchange.orders:
        if not order.is_foreign and order.price / UNIT * order.qty / UNIT > LIMITS["max_order_notional"]:
            yield f"{order.client_id} is over max_order_notional"
    times = [created for (created,) in journal_rows(state, "SELECT created_ns FROM orders ORDER BY 1")]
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
