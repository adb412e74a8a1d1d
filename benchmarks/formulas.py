"""What 30 formulas cost in envs, over a tape, and in a live decision: python benchmarks/formulas.py"""

import asyncio
from collections.abc import Iterator
from typing import Any

import numpy as np
from envs import ENVS, EQUITY, random_actions, rate
from policy import OPTIONS, live, restless_model
from race import Bound, Result, in_turns, seconds, shown

# isort: split
import pandas as pd  # only after lrvx, which `envs` brings
import talib
import torch

import tapewise as tw
from tapewise.rl_env import FloxVectorEnv

TRADES, LIVE_TRADES, ROUNDS = 1_000_000, 100_000, 11
SPANS, COUNTS = ("1s", "5s", "30s", "120s"), (20, 100, 500)
OF_THE_MARKET = (
    {f"flow_{span}": f'sum(side * qty, "{span}") / sum(qty, "{span}")' for span in SPANS}
    | {f"score_{span}": f'zscore(price, "{span}")' for span in SPANS}
    | {f"range_{span}": f'log(max(price, "{span}") / min(price, "{span}"))' for span in SPANS}
    | {f"vwap_{span}": f'log(price / vwap("{span}"))' for span in SPANS[2:]}
    | {f"trend_{n}": f"log(price / ema(price, {n}))" for n in COUNTS}
    | {f"return_{n}": f"change(log(price), {n})" for n in COUNTS}
    | {f"volatility_{n}": f"std(change(log(price), 1), {n})" for n in COUNTS}
    | {
        "rsi": 'rsi(close("10s"), 14) / 100',
        "macd": 'macd(close("10s"), 12, 26) / price',
        "atr": 'atr("10s", 14) / price',
        "adx": 'adx("10s", 14) / 100',
        "cci": 'cci("10s", 20) / 100',
    }
)
FORMULAS = OF_THE_MARKET | {"position": "position", "gain": "tanh(500 * unrealized_return)"}


def in_pandas(trades: pd.DataFrame) -> pd.DataFrame:
    price, qty, log = trades["price"], trades["qty"], np.log(trades["price"])
    signed, value, moves, found = trades["side"] * qty, price * qty, log.diff(), dict[str, Any]()
    for span in SPANS:
        prices, volume = price.rolling(span), qty.rolling(span).sum()
        found[f"flow_{span}"] = signed.rolling(span).sum() / volume
        found[f"score_{span}"] = (price - prices.mean()) / prices.std(ddof=0)
        found[f"range_{span}"] = np.log(prices.max() / prices.min())
        if span in SPANS[2:]:
            found[f"vwap_{span}"] = np.log(price / (value.rolling(span).sum() / volume))
    for n in COUNTS:
        found[f"trend_{n}"] = np.log(price / talib.EMA(price, n))
        found[f"return_{n}"] = log.diff(n)
        found[f"volatility_{n}"] = moves.rolling(n).std(ddof=0)
    bars = price.resample("10s", origin="epoch", label="right").ohlc().dropna()
    prices, last = (
        (bars["high"], bars["low"], bars["close"]),
        bars.index.searchsorted(price.index, "right") - 1,
    )
    for name, by_bar, scale in (
        ("rsi", talib.RSI(bars["close"], 14), 100),
        ("macd", talib.MACD(bars["close"], 12, 26, 1)[0], price.to_numpy()),
        ("atr", talib.ATR(*prices, 14), price.to_numpy()),
        ("adx", talib.ADX(*prices, 14), 100),
        ("cci", talib.CCI(*prices, 20), 100),
    ):
        found[name] = by_bar.to_numpy()[last] / scale
    return pd.DataFrame(found)


def over_a_tape(tape: tw.Tape) -> Iterator[Result]:
    rows = tape.trades
    columns = {"price": rows["price"] / 1e8, "qty": rows["qty"] / 1e8, "side": 1.0 - 2 * rows["side"]}
    trades = pd.DataFrame(columns, pd.to_datetime(rows["ts_ns"]))
    own, peers = tw.compute_features(tape, FORMULAS)[-1], in_pandas(trades).iloc[-1]
    for name in OF_THE_MARKET:  # or the race would be between different things
        np.testing.assert_allclose(own[name][0], np.nan_to_num(peers[name]), 1e-2, 1e-7, err_msg=name)
    theirs, every, some = in_turns(
        5,
        lambda: TRADES / seconds(lambda: in_pandas(trades)),
        lambda: TRADES / seconds(lambda: tw.compute_features(tape, FORMULAS)),
        lambda: TRADES / seconds(lambda: tw.compute_features(tape, FORMULAS, decision_interval="2s")),
    )
    yield Result("30 formulas, a row a trade", every, theirs, "trades/s", "pandas with TA-Lib", 1)
    yield Result("30 formulas, a row every 2 s", some, theirs, "trades/s", "pandas with TA-Lib", 1)


def in_envs(tape: tw.Tape) -> Result:
    """As `train` runs them: from random starts, so that each env reads its own rows."""
    stack, actions = tw.VenueStack.binance_um_futures(1, EQUITY), random_actions(64, ENVS)
    options = {"num_envs": ENVS, "episode_steps": 10_000, "n_open_slots": 4, "seed": 0, **OPTIONS}
    envs = [
        FloxVectorEnv.from_venue_stack(stack, tape=tape, features=f, **options)
        for f in (FORMULAS, "stationary")
    ]
    ours, theirs = in_turns(
        ROUNDS, *(lambda env=env: (env.reset(), rate(env, actions, 400))[1] for env in envs)
    )
    return Result(f"{ENVS:,} envs with 30 formulas", ours, theirs, "steps/s", "stationary features", 0.7)


async def in_a_decision() -> Bound:
    tape, stamps = tw.synthesize(trades=LIVE_TRADES, seed=0), list[int]()
    bundles = [restless_model(tape, features=f, n_open_slots=4)[1] for f in (FORMULAS, "stationary")]
    ours, theirs = list[int](), list[int]()
    async with live(tape, bundles[0], stamps) as with_formulas, live(tape, bundles[1], stamps) as without:
        for trades in np.split(tape.trades, LIVE_TRADES // 1_000):
            ours += with_formulas(trades)
            theirs += without(trades)
    return Bound(
        "What 30 formulas add to a live decision", (np.median(ours) - np.median(theirs)) / 1e3, "µs", 5
    )


def results() -> Iterator[Result | Bound]:
    torch.set_num_threads(1)
    tape = tw.Tape.from_events(tw.synthesize(trades=TRADES, seed=0).events)
    yield in_envs(tape)
    yield from over_a_tape(tape)
    yield asyncio.run(in_a_decision())


if __name__ == "__main__":
    shown(results())
