"""Seeded random trading on the simulated venue."""

import random
from fractions import Fraction

from support.venue import HOUR, MS, SECOND, Desk


def random_run(seed, advancing=False):
    """Two symbols, every kind of order, and now and then a gap in time or price. Odd seeds have a book."""
    rng, pauses = random.Random(seed), random.Random(-seed)
    desk = Desk(
        rng.choice([300.0, 1e5]),
        seed=seed,
        latency_ms=rng.choice([0, 5, {"median": 5, "p99": 200}]),
        report_latency_ms=rng.choice([0, {"min": 0, "max": 300}]),
        rate_limits=[{"requests": 12, "per_seconds": 1}],
        queue_model=rng.choice(["cautious", "probabilistic"]),
        max_working_orders=8,
        impact_bps=5,
        liquidation_fee_bps=10,
    )
    bids, sent = {1: 1_000, 2: 500}, {}
    for _ in range(500):
        symbol = rng.choice([1, 2])
        bid = bids[symbol] = max(bids[symbol] + rng.choices([0, -1, 1, -60, 60], [60, 20, 20, 1, 1])[0], 100)
        ts_ns = desk.now + rng.choices([0, MS, 30 * MS, 6 * SECOND, 9 * HOUR], [30, 30, 30, 2, 1])[0]
        for pause_ns in sorted(pauses.randint(desk.now, ts_ns) for _ in range(2 * advancing)):
            desk.wait(at=pause_ns)
        if seed % 2 and rng.random() < 0.4:
            sides = (
                [(price / 10, rng.randint(1, 9)) for price in ladder]
                for ladder in (range(bid - 4, bid + 1), range(bid + 1, bid + 6))
            )
            desk.book(*sides, symbol, at=ts_ns)
        elif rng.random() < 0.5:
            desk.taker_sells(bid / 10, rng.randint(1, 9_000) / 1_000, symbol, at=ts_ns)
        else:
            desk.taker_buys((bid + 1) / 10, rng.randint(1, 9_000) / 1_000, symbol, at=ts_ns)
        if rng.random() < 0.4:
            side, quantity = rng.choice(["buy", "sell"]), rng.randint(1, 30_000) / 1_000
            price = rng.choice([None, *[(bid + rng.randint(-3, 4)) / 10] * 3])
            tif, reduce_only = rng.choice(["gtc", "gtc", "ioc", "post_only"]), rng.random() < 0.15
            order = desk.order(side, quantity, price, symbol=symbol, tif=tif, reduce_only=reduce_only)
            sent[order] = side, exact(quantity), price, tif
        if sent and rng.random() < 0.15:
            desk.executor.cancel_order(rng.choice(list(sent)[-8:]))
    for symbol, bid in bids.items():
        desk.wait(after=SECOND)
        desk.executor.cancel_all()
        desk.taker_sells(bid / 10, symbol=symbol, after=SECOND)
    desk.wait(after=SECOND)
    return desk, sent


def exact(number):
    return Fraction(round(number * 1e8), 10**8)
