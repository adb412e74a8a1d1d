"""What candles cost beside their trades, a universe of stocks, and a large one: python benchmarks/candles.py

The first two need TAPEWISE_SAMPLE_DATA. The last writes about 4 GB in the temporary folder.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.ohlcv import coin

A_YEAR, MINUTE_NS = 365 * 288, 60 * 10**9


def fills_of(tape: tw.Tape, offset_ticks: int) -> pl.DataFrame:
    """Of one order a decision, on a side that the minute of the decision's candle settles."""
    stack = tw.VenueStack.binance_um_futures(1, 1e6)
    rules = {"tick_size": 1e-8, "lot_size": 1, "max_position": 1e6, "max_price_offset_ticks": 500}
    env = FloxTradingEnv.from_venue_stack(stack, tape=tape, candles="1m", **rules)
    info, orders, is_over = env.reset()[1], [], False
    minutes = np.unique((tape.trades["ts_ns"] - bool(tape.candle_ns)) // MINUTE_NS)
    while not is_over:
        place = int(np.searchsorted(minutes, info["ts_ns"] // MINUTE_NS))  # of the next candle
        side, before = 1 - 2 * (place % 2), info["position"]
        *_, is_over, info = env.step([(before + 100 * side) / 1e6, offset_ticks, 0])
        fills = stack.executor().fills_list()[-1:] if info["position"] != before else []
        orders.append((place, side, fills[0]["price"] if fills else None))
    return pl.DataFrame(orders, ["candle", "side", "price"], orient="row")


def beside_trades(folder: Path) -> None:
    files = "candles/XRP_ETH-1m.feather", "trades/freqtrade/binance/XRP_ETH-trades.json.gz"
    tapes = [tw.Tape.open(folder / file) for file in files]
    for label, offset_ticks in (("market", 0), ("limit, 100 ticks behind", -100)):
        both = fills_of(tapes[0], offset_ticks).join(fills_of(tapes[1], offset_ticks), "candle")
        dearer = (1e4 * both["side"] * (both["price_right"] / both["price"] - 1)).drop_nulls()
        shares = [f"{both[name].is_not_null().mean():.1%}" for name in ("price", "price_right")]
        print(f"{label}: of {len(both)} orders, {shares[0]} fill on candles and {shares[1]} on trades")
        mean, error, size = dearer.mean(), dearer.std() / len(dearer) ** 0.5, dearer.abs()
        print(
            f"  trades are dearer by {mean:.2f} ± {error:.2f} bp; "
            f"apart by {size.median():.1f} bp at the median, and {size.quantile(0.95):.1f} at 95%"
        )


def dow(folder: Path) -> None:
    tape, cut_ns = tw.Tape.open(folder / "stocks/finrl/trade_data.csv"), 1_617_235_200 * 10**9
    venue = tw.VenueStack.spot(1, 1e6)
    for seed in range(3):
        bundle = tw.train(
            tape.slice(None, cut_ns), task="portfolio", shared=True, long_only=True, venue=venue, seed=seed
        )
        result = tw.evaluate(bundle, tape.slice(cut_ns))
        for name, own in (
            {f"seed {seed}": result.to_dict()} | (result.baselines if seed == 2 else {})
        ).items():
            print(
                f"{name}: {own['return_pct']:+.2f}%, drawdown {own['max_drawdown_pct']:.2f}%, "
                f"turnover {own['turnover']:,.0f}"
            )
        print(f"  {result.steps} steps, fees {-result.pnl['fees']:,.0f}: {result.verdict}")


def measured(*args: object) -> str:
    began, command = time.perf_counter(), [sys.executable, "-m", "tapewise", *map(str, args)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 1_024:,.0f} MB"


def scaling() -> None:
    for symbols in (10, 100):
        with tempfile.TemporaryDirectory() as name:
            (files := Path(name, "files")).mkdir()
            for number in range(symbols):
                coin(number, A_YEAR, 0).write_csv(files / f"{number}.csv")
            tape, flags = Path(name, "tape"), ("--task", "portfolio", "--shared", "--equity", 1e6)
            print(f"{symbols} symbols: import", measured("tape", "import", files, tape), flush=True)
            print("  train", measured("train", "--tape", tape, *flags, "--out", Path(name, "b")), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if data := os.environ.get("TAPEWISE_SAMPLE_DATA"):
        beside_trades(Path(data, "market"))
        dow(Path(data, "market"))
    scaling()
