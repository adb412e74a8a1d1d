"""Generated tapes, venues, env options and actions. One seed gives one case."""

from dataclasses import dataclass

import numpy as np

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv
from tapewise.venue.events import EVENT, FUNDING, Kind

from support.markets import SECOND, T0, stack

TICK = 0.5
_UNIT = 10**8


@dataclass
class Case:
    tape: tw.Tape
    symbols: int
    venue: dict
    options: dict
    actions: list

    def stack(self):
        return stack(**self.venue)

    def env_options(self, tape=None):
        tape = tape or self.tape
        source = (
            {"tapes": {1: tape, 2: tape}, "flatten_actions": True} if self.symbols > 1 else {"tape": tape}
        )
        return source | self.options

    def env(self, tape=None, **more):
        return FloxTradingEnv.from_venue_stack(self.stack(), **self.env_options(tape) | more)

    def rules(self):
        return {name: self.options[name] for name in ("tick_size", "lot_size", "min_notional")}


def generate(seed, *, liquidates=True):
    rng = np.random.default_rng(seed)

    def any_of(*choices):
        return choices[rng.integers(len(choices))]

    symbols = any_of(1, 1, 2)
    venue = {
        "equity": any_of(1e5, 1e5, 40.0) if liquidates else 1e5,
        "latency_ms": any_of(0, 5, 40, 700, {"min": 1, "max": 300}),
        "report_latency_ms": any_of(0, 0, 30, {"median": 50, "p99": 900}),
        "queue_model": any_of("cautious", "probabilistic"),
        "rate_limits": any_of(
            [],
            [{"requests": 2, "per_seconds": 1}, {"requests": 1, "per_seconds": 1, "applies_to": "cancels"}],
        ),
        "outages": any_of([], [(T0 + 2 * SECOND, T0 + 4 * SECOND)]),
        "funding_interval_hours": any_of(8, 1 / 60),
    }
    options = {
        "tick_size": TICK,
        "max_position": any_of(1.0, 5.0),
        "lot_size": any_of(None, 0.25),
        "min_notional": any_of(None, 40.0),
        "max_price_offset_ticks": 4,
        "window_size": any_of(1, 5),
        "n_open_slots": any_of(0, 1, 4),
        "features": any_of("prices", "stationary"),
        "reference_price": any_of("last", "mid"),
        **any_of({}, {}, {"decide_every": 3}, {"decision_interval": "100ms"}),
    }
    actions = [np.zeros(3 * symbols)]
    for _ in range(300):
        fresh = [
            (any_of(-1, 1, 0, rng.uniform(-1, 1), np.nan), rng.integers(-4, 3), any_of(0, 0, 1, 2))
            for _ in range(symbols)
        ]
        actions.append(any_of(actions[-1], np.ravel(fresh)))
    return Case(_tape(rng, symbols, has_book=any_of(False, True)), symbols, venue, options, actions[1:])


def _tape(rng, symbols, has_book):
    rows, ts_ns, bids = [], T0, [200] * symbols

    def add(kind, side, ticks, qty, more=0):
        rows.append(
            (
                ts_ns,
                ts_ns,
                round(ticks * TICK * _UNIT),
                round(qty * _UNIT),
                0,
                symbol + 1,
                kind,
                side,
                more,
                0,
            )
        )

    for count in range(200):
        ts_ns += int(rng.choice([0, 0, 1, 20, 200, 3_000])) * 10**6
        symbol, side = count % symbols if count < symbols else rng.integers(symbols), rng.integers(2)
        bid = bids[symbol] = max(bids[symbol] + rng.choice([-2, -1, 0, 0, 0, 0, 1, 2]), 20)
        if has_book and rng.random() < 0.7:
            add(Kind.CLEAR, 0, 0, 0, more=1)
            for depth in range(4):
                add(Kind.LEVEL, 0, bid - depth, rng.integers(1, 12) / 4, more=1)
                add(Kind.LEVEL, 1, bid + 1 + depth, rng.integers(1, 12) / 4, more=depth < 3)
        if has_book and rng.random() < 0.05:
            add(Kind.MARK, 0, bid + rng.integers(-3, 4), 0)
        add(Kind.TRADE, side, bid + 1 - side, rng.integers(1, 16) / 4)
    funding = np.array([(T0 + 30 * SECOND, 1, 0.002)] if rng.random() < 0.5 else [], FUNDING)
    return tw.Tape.from_events(np.array(rows, EVENT), funding=funding)
