"""What ten times the tape, the symbols or the envs costs: python benchmarks/scaling.py"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib import resources
from pathlib import Path

import numpy as np
from envs import EQUITY, OPTIONS, random_actions, rate
from race import Bound, in_turns, seconds, shown

import tapewise as tw
from service import replay_rate
from tapewise.rl_env import FloxTradingEnv, FloxVectorEnv

ROUNDS = 7
ABOUT_TEN = 12
TIGHTER = {"Service, 5 to 50 symbols": 11}
Cost = Callable[[], float]


def market(symbols: int, trades_each: int) -> tw.Tape:
    parts = [tw.synthesize(trades=trades_each, seed=0).events.copy() for _ in range(symbols)]
    for symbol_id, events in enumerate(parts, 1):
        events["symbol_id"] = symbol_id
        events["ts_ns"] += symbol_id * 7_001_000_000  # so that the symbols trade in no fixed order
    listed = [tw.TapeSymbol(i, f"COIN{i}", 0.1, 0.001) for i in range(1, symbols + 1)]
    return tw.Tape.from_events(np.concatenate(parts), symbols=listed)


def service(folder: str, symbols: int, trades_each: int) -> Cost:
    path = Path(folder, f"{symbols}-{trades_each}")
    market(symbols, trades_each).save(path)
    return lambda: symbols * trades_each / replay_rate(path)


def evaluation(trades: int) -> Cost:
    bundle = tw.Bundle.load(str(resources.files("tapewise.workflows") / "demo.bundle"))
    tape = tw.synthesize(trades=trades, seed=0)
    return partial(seconds, lambda: tw.evaluate(bundle, tape))


def keyed_env(symbols: int) -> Cost:
    """A decision a second, with an order for every symbol."""
    env = FloxTradingEnv.from_venue_stack(
        tw.VenueStack.binance_um_futures(1, EQUITY, rate_limits=[], max_working_orders=500),
        tapes=dict.fromkeys(range(1, symbols + 1), market(symbols, 20_000)),
        flatten_actions=True,
        decision_interval="1s",
        **OPTIONS,
    )
    actions = [action.ravel() for action in random_actions(64, symbols)]
    return lambda: (env.reset(), 1 / rate(env, actions, 1_500))[1]


def vector(envs: int) -> Cost:
    stack, tape = tw.VenueStack.binance_um_futures(1, EQUITY), tw.synthesize(trades=10_000, seed=0)
    env, actions = FloxVectorEnv(stack, envs, tape=tape, **OPTIONS), random_actions(16, envs)
    return lambda: envs / rate(env, actions, 100)


def results() -> Iterator[Bound]:
    with tempfile.TemporaryDirectory() as folder:
        for work, cost_at, size in (
            ("Service, 100,000 to a million trades", partial(service, folder, 1), 100_000),
            ("Evaluation, 100,000 to a million trades", evaluation, 100_000),
            ("Service, 5 to 50 symbols", partial(service, folder, trades_each=20_000), 5),
            ("One env, 5 to 50 symbols", keyed_env, 5),
            ("100 to 1,000 envs", vector, 100),
            ("1,000 to 10,000 envs", vector, 1_000),
        ):
            small, large = in_turns(ROUNDS, cost_at(size), cost_at(10 * size))
            yield Bound(work, large / small, "times", TIGHTER.get(work, ABOUT_TEN))


if __name__ == "__main__":
    shown(results())
