"""How often the verdict errs, and how often it finds what is there: python benchmarks/verdict.py [DRAWS]

A draw is a market and a policy with no costs, so that a false edge has nothing to hide behind. Its steps go
through the code that `evaluate` uses. Real returns come from the folder that TAPEWISE_SAMPLE_DATA names.
"""

import math
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from arch.bootstrap import CircularBlockBootstrap
from arch.univariate import GARCH
from scipy.signal import lfilter

import tapewise as tw
from tapewise.replay.row_file import RowFile
from tapewise.training.evaluation.gains import Gains
from tapewise.training.evaluation.intervals import Estimate, block_length
from tapewise.training.evaluation.scores import Floats
from tapewise.training.evaluation.steps import Rollout, add_steps, step_row
from tapewise.training.evaluation.verdict import Case
from tapewise.venue.simulator import REPORT_ROW

STEPS = 30, 100, 1_000, 10_000, 100_000
SIGMA, EQUITY, PROMISE = 1e-3, 1e4, 0.025
REAL_FILES = (
    "generic/BTCUSDT.trades.csv.gz",
    "bybit/BTCUSD2019-10-01.csv.gz",
    "freqtrade/kraken/ETH_BTC-trades.feather",
)
Rng = np.random.Generator


@cache
def real_returns() -> list[Floats]:
    folder = Path(os.environ["TAPEWISE_SAMPLE_DATA"], "market/trades")
    return [np.diff(np.log(tw.Tape.open(folder / name).trades["price"])) for name in REAL_FILES]


def signs_shuffled(rng: Rng, steps: int) -> Floats:
    """From trade to trade: most are zero, and the others come in bursts."""
    returns = real_returns()[rng.integers(len(REAL_FILES))]
    return returns.take(rng.integers(len(returns)) + np.arange(steps), mode="wrap") * rng.choice(
        [-1, 1], steps
    )


@cache
def garch_volatility() -> Floats:
    variance = GARCH().simulate([0.01, 0.1, 0.89], 2_000_000, np.random.default_rng(0).standard_normal)[1]
    return np.sqrt(variance)


def clustered(rng: Rng, steps: int) -> Floats:
    start = rng.integers(len(garch_volatility()) - steps)
    return SIGMA * garch_volatility()[start : start + steps] * rng.standard_normal(steps)


MARKETS: dict[str, Callable[[Rng, int], Floats]] = {
    "noise": lambda rng, steps: SIGMA * rng.standard_normal(steps),
    # Buying and holding would gain three standard errors.
    "drifting": lambda rng, steps: SIGMA * (rng.standard_normal(steps) + 3 / math.sqrt(steps)),
    "heavy-tailed": lambda rng, steps: SIGMA * rng.standard_t(3, steps),
    "volatility-clustered": clustered,
    "real, signs shuffled": signs_shuffled,
}


def past_mean(returns: Floats, weight: float) -> Floats:
    return np.append(0, lfilter([weight], [1, weight - 1], returns)[:-1])


def past_total(returns: Floats) -> Floats:
    return np.append(0, np.cumsum(returns)[:-1]) / (SIGMA * math.sqrt(len(returns)))


def all_in(rng: Rng, returns: Floats) -> Floats:
    """It buys after a fall, with a leverage that moves its equity by half in a run."""
    leverage = (past_mean(returns, 0.1) < 0) * min(0.7 / (SIGMA * math.sqrt(len(returns))), 25)
    equity, prices = (
        np.cumprod(np.append(EQUITY, 1 + leverage * returns)),
        np.cumprod(np.append(100, 1 + returns)),
    )
    return leverage * (equity / prices)[:-1]


# Each gives a position for each step, from earlier returns alone.
POLICIES: dict[str, Callable[[Rng, Floats], Floats]] = {
    "random": lambda rng, returns: rng.choice([-1.0, 1.0], len(returns)),
    "long": lambda rng, returns: np.full(len(returns), 0.7),
    "all in": all_in,
    "momentum": lambda rng, returns: np.sign(past_mean(returns, 0.1)),
    "fading": lambda rng, returns: -past_mean(returns, 0.1) / SIGMA,
    "grid": lambda rng, returns: -past_total(returns),
    "dips": lambda rng, returns: (
        1.0 * (past_mean(returns, 2 / len(returns)) < 2 * SIGMA / math.sqrt(len(returns)))
    ),
}


def is_edge(returns: Floats, held: Floats, tries: int = 1) -> bool:
    prices, steps = np.cumprod(np.append(100.0, 1 + returns)), RowFile(step_row(1))
    gains = np.append(0, held * np.diff(prices))
    markets = np.column_stack([np.append(0, held), prices])
    add_steps(steps, np.arange(len(prices)) * 10**9, EQUITY + np.cumsum(gains), gains, markets, math.nan)
    return Case(Gains.of(Rollout(steps, RowFile(REPORT_ROW))), tries).figures()["verdict"] == "edge"


def false_edges(market: str, steps: int, draws: int) -> list[float]:
    rng, found = np.random.default_rng([list(MARKETS).index(market), steps]), np.zeros(len(POLICIES))
    for _ in range(draws):
        returns = MARKETS[market](rng, steps)
        found += [is_edge(returns, policy(rng, returns)) for policy in POLICIES.values()]
    return list(found / draws)


def best_of_many(tries: int, draws: int) -> float:
    """The best of so many random policies, on the very steps that picked it."""
    rng, found = np.random.default_rng(tries), 0
    for _ in range(draws):
        returns, held = MARKETS["noise"](rng, 1_000), rng.choice([-1.0, 1.0], (tries, 1_000))
        found += is_edge(returns, held[np.argmax(held @ returns)], tries)
    return found / draws


def power(errors: float, steps: int, tries: int, draws: int) -> float:
    """A planted signal, of which the policy gains so many standard errors on average."""
    rng, found = np.random.default_rng([steps, tries]), 0
    for _ in range(draws):
        held = rng.choice([-1.0, 1.0], steps)
        found += is_edge(SIGMA * (rng.standard_normal(steps) + held * errors / math.sqrt(steps)), held, tries)
    return found / draws


def beside_arch(steps: int) -> float:
    """Our standard error over that of arch's resampling, less our allowance for having few blocks."""
    gains, block = (
        lfilter([1], [1, -0.5], np.random.default_rng(steps).standard_t(4, steps)),
        block_length(steps),
    )
    theirs = math.sqrt(CircularBlockBootstrap(block, gains, seed=0).var(np.sum, 20_000).item())
    return Estimate.of(gains).error * math.sqrt(1 - block / steps) / theirs


def main(draws: int) -> bool:
    markets = [name for name in MARKETS if "real" not in name or os.environ.get("TAPEWISE_SAMPLE_DATA")]
    allowed, cells = PROMISE + 2 * math.sqrt(PROMISE * (1 - PROMISE) / draws), list(product(markets, STEPS))
    with ProcessPoolExecutor() as pool:
        print(f"False edge in {draws:,} draws, for each policy: {', '.join(POLICIES)}")
        rates = list(pool.map(false_edges, *zip(*cells, strict=True), [draws] * len(cells)))
        for (market, steps), row in zip(cells, rates, strict=True):
            print(f"  {market:22}{steps:>8,}", *(f"{rate:6.1%}" for rate in row), f"  worst {max(row):.1%}")
        picked = list(pool.map(best_of_many, (10, 1_000), [draws] * 2))
        print(f"The best of 10 random policies: {picked[0]:.1%}. Of 1,000: {picked[1]:.1%}")
        print("Edge found, for a true gain of 2, 3, 4, 5 and 6 standard errors")
        for steps, tries in product((100, 1_000, 100_000), (1, 10)):
            row = list(pool.map(power, range(2, 7), *([each] * 5 for each in (steps, tries, draws))))
            print(f"  {steps:>8,} steps, {tries:2} tries", *(f"{rate:6.0%}" for rate in row), flush=True)
    print(
        "Standard error over arch's:",
        *(f"{beside_arch(steps):.3f} at {steps:,}" for steps in (36, 400, 4_096)),
    )
    worst = max(*map(max, rates), *picked)
    outcome = "met" if worst <= allowed else "MISSED"
    print(f"Worst {worst:.1%}; aim {PROMISE:.1%}, or {allowed:.1%} with sampling error: {outcome}")
    return worst <= allowed


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 1_000))
