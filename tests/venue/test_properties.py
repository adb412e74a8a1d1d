"""What must hold for any tape and any orders."""

import random
from collections import Counter, defaultdict
from fractions import Fraction

import pytest

from support.venue import FREE, Desk
from support.venue_runs import exact, random_run

SEEDS = range(24)


def ends_order(report):
    return report["status"] in ("canceled", "expired", "rejected") or (
        report["status"] == "fill" and report["leaves"] == 0
    )


def test_the_runs_reach_every_outcome():
    reports = [report for seed in SEEDS for report in random_run(seed)[0].reports()]
    statuses, reasons = Counter(r["status"] for r in reports), Counter(r["reason"] for r in reports)
    assert len(statuses) == 8
    assert {"rate_limit", "too_many_orders", "reduce_only", "insufficient_margin", "no_liquidity"} < set(
        reasons
    )
    assert sum(r["status"] == "fill" and r["is_maker"] and r["leaves"] > 0 for r in reports) > 10


@pytest.mark.parametrize("seed", SEEDS)
def test_each_order_ends_exactly_once_and_keeps_its_terms(seed):
    desk, sent = random_run(seed)
    stories = defaultdict(list)
    for report in desk.reports():
        if report["status"] != "cancel_rejected":
            stories[report["order_id"]].append(report)
    for order, (side, quantity, limit, tif) in sent.items():
        *before, last = stories[order]
        assert ends_order(last)
        assert not any(map(ends_order, before))
        fills = [report for report in stories[order] if report["status"] == "fill"]
        assert sum(exact(fill["quantity"]) for fill in fills) + exact(last["leaves"]) == quantity
        for fill in fills:
            if limit is not None:
                assert fill["price"] <= limit if side == "buy" else fill["price"] >= limit
            if fill["is_maker"]:
                assert (fill["price"], tif != "ioc") == (limit, True)
            else:
                assert limit is None or tif != "post_only"


@pytest.mark.parametrize("seed", SEEDS)
def test_the_wallet_agrees_with_an_exact_ledger(seed):
    desk, _ = random_run(seed)
    cash, fund = exact(desk.stack._simulator.blueprint.equity), Fraction(10**9)
    positions, costs = defaultdict(Fraction), defaultdict(Fraction)
    for report in desk.reports():
        symbol, price, fee = report["symbol"], exact(report["price"]), exact(report["fee"])
        cash -= fee
        if report["status"] == "liquidation":
            fund += fee
        elif report["status"] == "fill":
            rate = Fraction(2 if report["is_maker"] else 5, 10_000)
            assert abs(fee - price * exact(report["quantity"]) * rate) <= Fraction(1, 2 * 10**8)
        if report["status"] in ("fill", "liquidation") and report["quantity"]:
            change, held = (
                exact(report["quantity"]) * (1 if report["side"] == "buy" else -1),
                positions[symbol],
            )
            closed = min(-change / held, 1) if change * held < 0 else 0
            cash += closed * (held * price - costs[symbol])
            costs[symbol] += (change + closed * held) * price - closed * costs[symbol]
            positions[symbol] += change
        if report["status"] == "liquidation" and not any(positions.values()) and cash < 0:
            cash, fund = Fraction(0), fund + cash
    assert desk.account.equity() == pytest.approx(float(cash), abs=1e-7)
    assert desk.stack.liquidation().insurance_fund_balance() == pytest.approx(float(fund), abs=1e-5)
    assert [exact(desk.account.position(symbol)) for symbol in (1, 2)] == [positions[1], positions[2]]


@pytest.mark.parametrize("seed", SEEDS)
def test_advance_changes_no_later_fill(seed):
    plain, advanced = (random_run(seed, advancing)[0] for advancing in (False, True))
    assert advanced.executor.fills_list() == plain.executor.fills_list() != []
    assert advanced.account.equity() == plain.account.equity()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("spread_ticks", [(1, 1), (6, 6), (1, 9)])
@pytest.mark.parametrize("repeat_chance", [0.1, 0.5, 0.9])
def test_buying_on_sell_prints_and_selling_on_buy_prints_loses(seed, spread_ticks, repeat_chance):
    """With no fees, no latency and a mid that never moves, the bounce is all that there is to win."""
    rng, desk = random.Random(seed), Desk(latency_ms=0, **FREE)
    is_buy, position = True, 0
    for _ in range(2_000):
        is_buy ^= rng.random() > repeat_chance
        spread = rng.randint(*spread_ticks)
        if is_buy:
            desk.taker_buys(100 + (spread + 1) // 2 / 10)
        else:
            desk.taker_sells(100 - spread // 2 / 10)
        target = -1 if is_buy else 1
        if target != position:
            desk.order("sell" if is_buy else "buy", abs(target - position))
            position = target
    round_trips = sum(fill["quantity"] for fill in desk.executor.fills_list()) / 2
    loss = 10_000 - desk.account.equity() - desk.account.total_unrealised_pnl()
    assert loss / round_trips == pytest.approx(sum(spread_ticks) / 2 / 10, rel=0.15)
