"""The tasks' vector envs beside the position task's, and what they learn: python benchmarks/tasks.py

`results` are the races. The tables that follow them need TAPEWISE_SAMPLE_DATA for the real tapes.
"""

import os
import sys
import warnings
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from race import Result, in_turns, seconds, shown

import tapewise as tw
from tapewise.rl_env import FloxVectorEnv

ENVS, STEPS, ROUNDS, SEEDS = 1_024, 300, 5, (0, 1, 2)
RULES = {"tick_size": 0.1, "lot_size": 0.001, "features": "stationary", "max_price_offset_ticks": 5}
TASKS = {
    "position": {"max_position": 0.05, "episode_steps": 256},
    "quote": {"quote_size": 0.005, "episode_steps": 256},
    "execute": {"quantity": 0.05, "within": "1m"},
}
REAL_ORDERS = {
    "generic/BTCUSDT.trades.csv.gz": (0.1, "1m"),
    "tardis/binance-futures_trades_2020-02-22_BTCUSDT.csv": (0.5, "1m"),
    "bybit/BTCUSD2019-10-01.csv.gz": (0.5, "5m"),
    "freqtrade/binance/XRP_ETH-trades.json.gz": (1_000, "20m"),
    "freqtrade/kraken/BTC_USDT-trades.feather": (0.05, "30m"),
    "freqtrade/kraken/ETH_BTC-trades.feather": (1, "30m"),
}


def measure_of(task: str, tape: tw.Tape, **cadence: Any) -> Any:
    stack = tw.VenueStack.binance_um_futures(1, 1e9)
    env = FloxVectorEnv(stack, ENVS, tape=tape, task=task, seed=0, **RULES, **TASKS[task], **cadence)
    actions = list(islice(cycle([env.action_space.sample() for _ in range(32)]), STEPS))
    return lambda: ENVS * STEPS / seconds(lambda: [env.step(action) and None for action in actions])


def results() -> Iterator[Result]:
    tapes = {
        "trades": (tw.synthesize(trades=300_000, seed=0), {}),
        "a book at 1 s": (tw.synthesize(trades=50_000, seed=0, book=True), {"decision_interval": "1s"}),
    }
    for label, (tape, cadence) in tapes.items():
        position, *others = in_turns(ROUNDS, *(measure_of(task, tape, **cadence) for task in TASKS))
        for task, rate in zip(list(TASKS)[1:], others, strict=True):
            yield Result(
                f"1,024 envs that {task}, on {label}", rate, position, "steps/s", "the position task", 0.5
            )


def quoting() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support.tasks import avellaneda_stoikov, best_objective, free_venue

    for signal, penalty in ((0, 0.0), (0, 0.1), (0, None), (1, None)):
        later, shares = avellaneda_stoikov(200_000, 100, signal), []
        for seed in SEEDS:
            flags = {"quote_size": 1, "inventory_penalty": penalty, "venue": free_venue(10_000), "seed": seed}
            result = tw.evaluate(
                tw.train(avellaneda_stoikov(100_000, seed, signal), task="quote", **flags), later
            )
            steps, glft = result.steps, 100 * result.baselines["glft"]["objective_pct"]
            best = glft if signal else steps * best_objective(result.inventory_penalty, 25)
            shares.append(f"{result.total_reward / best:.1%} (closed form {glft / best:.1%})")
        print(f"signal {signal}, penalty {result.inventory_penalty:g}:", *shares, flush=True)


def executing(folder: Path) -> None:
    for file, (quantity, within) in REAL_ORDERS.items():
        tape = tw.Tape.open(folder / file)
        first_ns, last_ns = tape.trades["ts_ns"][[0, -1]].tolist()
        cut_ns = first_ns + (last_ns - first_ns) * 6 // 10
        order = {"task": "execute", "quantity": quantity, "within": within}
        judged = [
            tw.evaluate(tw.train(tape.slice(None, cut_ns), seed=s, **order), tape.slice(cut_ns))
            for s in SEEDS
        ]
        print(f"{file}: {quantity:g} in {within}, {judged[0].steps} windows")
        print(
            "  baselines:",
            *(f"{name} {own['shortfall_bps']:.2f}" for name, own in judged[0].baselines.items()),
        )
        for result in judged:
            saving = np.round(result.baselines["twap"]["saving_interval_bps"], 2)
            cost = f"{result.shortfall_bps:.2f} bp, {result.maker_share:.0%} as maker"
            print(f"  {cost}, saves {saving}: {result.verdict}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    shown(results())
    if sys.argv[1:] != ["races"]:
        quoting()
        if data := os.environ.get("TAPEWISE_SAMPLE_DATA"):
            executing(Path(data, "market/trades"))
