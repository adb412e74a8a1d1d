"""Generated bars, and a ledger of the stock env's rules in exact fractions that shares no code with it."""

import zlib
from datetime import date, timedelta
from fractions import Fraction

import numpy as np
import polars as pl


def walk(days=120, assets=1, seed=0, gaps=0.0, trend=0.0):
    """A long frame. `gaps` is the share of prices that are missing; `trend` makes returns persist."""
    rng = np.random.default_rng(seed)
    returns = rng.normal(0, 0.02, (days, assets))
    for day in range(1, days):
        returns[day] += trend * returns[day - 1]
    closes = (rng.uniform(5, 500, assets) * np.exp(returns.cumsum(axis=0))).round(4)
    opens = (np.vstack([closes[:1], closes[:-1]]) * rng.normal(1, 0.005, closes.shape)).round(4)
    rows = [
        (date(2020, 1, 1) + timedelta(day), f"T{asset}", opens[day, asset], closes[day, asset])
        for day in range(days)
        for asset in range(assets)
        if rng.random() >= gaps or asset == day % assets
    ]
    return pl.DataFrame(rows, ["date", "tic", "open", "close"], orient="row")


class Scrambler:
    """Its actions hang on every bit that it sees."""

    def __init__(self, assets=1):
        self.assets, self.seen = assets, []

    def predict(self, observation, deterministic=True):
        self.seen.append(observation.tolist())
        return np.random.default_rng(zlib.crc32(observation.tobytes())).integers(2, size=self.assets), None


class Script:
    def __init__(self, *actions):
        self._actions = iter(actions)

    def predict(self, observation, deterministic=True):
        return next(self._actions), None


class Ledger:
    """`closes` has a list a day, with None where there is no price."""

    def __init__(self, closes, cash, buy_costs, sell_costs, window, risks=None, threshold=None, equal=False):
        self.closes, self.risks, self.threshold, self.equal = closes, risks, threshold, equal
        self.buy_costs, self.sell_costs = list(map(Fraction, buy_costs)), list(map(Fraction, sell_costs))
        self.cash, self.cost, self.trades, self.day = Fraction(cash), Fraction(0), 0, 0
        self.prices = [Fraction(close or 0) for close in closes[0]]
        self.changes, self.shares, self.paid = ([0] * len(self.prices) for _ in range(3))
        self.frames = [self._frame()] * window
        self.unaffordable = self.forced_sales = 0

    def step(self, actions):
        """The gain a share, the change in value, and whether that was the last row."""
        before, gain, today = self.value(), 0, self.closes[self.day]
        is_forced = self.threshold is not None and self.risks[self.day] >= self.threshold
        wanted = {i: 0 if is_forced else action for i, action in enumerate(actions) if today[i] is not None}
        buyers = [i for i, action in wanted.items() if action == 1 and not self.shares[i]]
        for i in (i for i, action in wanted.items() if action == 0 and self.shares[i]):
            proceeds = self.prices[i] * self.shares[i]
            self.cash += proceeds * (1 - self.sell_costs[i])
            self.cost += proceeds * self.sell_costs[i]
            gain += self.prices[i] - self.paid[i]
            self.shares[i] = 0
            self.trades += 1
            self.forced_sales += actions[i] == 1
        share_of_cash = self.cash / max(len(buyers), 1)
        for i in buyers:
            each = self.prices[i] * (1 + self.buy_costs[i])
            self.shares[i], self.paid[i] = (
                (share_of_cash if self.equal else self.cash) // each,
                self.prices[i],
            )
            self.cash -= each * self.shares[i]
            self.cost += self.prices[i] * self.shares[i] * self.buy_costs[i]
            self.trades += self.shares[i] > 0
            self.unaffordable += self.shares[i] == 0
        is_last = self.day == len(self.closes) - 1
        if not is_last:
            self._advance()
        return float(gain), float(self.value() - before), is_last

    def value(self):
        return self.cash + sum(price * count for price, count in zip(self.prices, self.shares, strict=True))

    def state(self):
        flags = [count > 0 for count in self.shares]
        return [float(x) for x in (self.cash, *self.prices, *self.shares, *self.changes, *flags)]

    def observation(self):
        return np.array([number for frame in self.frames for number in frame], np.float32)

    def _advance(self):
        self.day += 1
        for i, close in enumerate(self.closes[self.day]):
            price = self.prices[i] if close is None else Fraction(close)
            self.changes[i], self.prices[i] = price - self.prices[i] if self.prices[i] else 0, price
        self.frames = [*self.frames[1:], self._frame()]

    def _frame(self):
        return [float(x) for pair in zip(self.prices, self.changes, strict=True) for x in pair]
