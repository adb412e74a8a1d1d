"""Env steps a second, beside flox's env on the same tape: python benchmarks/envs.py"""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from typing import Any

import lrvx  # before anything that may bring pandas
import lrvx.rl_env
import numpy as np
from race import Result, in_turns, seconds, shown

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, FloxVectorEnv

OPTIONS = {"qty": 0.01, "max_position": 0.05, "tick_size": 0.1, "window_size": 32}
EQUITY = 1e9  # so that random trading never runs out of margin, which would make steps cheaper
ROUNDS = 21
ENVS, THREADED_ENVS = 1_024, 2_048


def random_actions(*shape: int) -> list[Any]:
    return list(np.random.default_rng(0).uniform((-1, -50, 0), (1, 50, 2), (*shape, 3)).astype(np.float32))


def rate(
    env: Any, actions: Sequence[Any], steps: int, clock: Callable[[], float] = time.process_time
) -> float:
    chosen = list(islice(cycle(actions), steps))

    def run() -> None:
        for action in chosen:
            env.step(action)

    return getattr(env, "num_envs", 1) * steps / seconds(run, clock)


def peer_env(tape: tw.Tape) -> Any:
    trades = tape.trades[["ts_ns", "price", "qty", "side"]].tolist()
    rows = [(ts_ns, price / 1e8, qty / 1e8, side) for ts_ns, price, qty, side in trades]
    stack = lrvx.VenueStack.binance_um_futures(1, EQUITY)
    return lrvx.rl_env.LrvxTradingEnv.from_venue_stack(stack, tape=rows, **OPTIONS)


def results() -> Iterator[Result]:
    tape, stack = tw.synthesize(trades=1_300_000, seed=0), tw.VenueStack.binance_um_futures(1, EQUITY)
    peer = peer_env(tape)
    single, aged = (FloxTradingEnv.from_venue_stack(stack.copy(), tape=tape, **OPTIONS) for _ in range(2))
    vector, lean, scattered, threaded = (
        FloxVectorEnv.from_venue_stack(stack, tape=tape, seed=0, **OPTIONS, **options)
        for options in (
            {"num_envs": ENVS},
            {"num_envs": ENVS, "full_info": False},
            {"num_envs": ENVS, "episode_steps": 10_000},
            {"num_envs": THREADED_ENVS, "threads": 2},
        )
    )
    one, many, most = random_actions(4_096), random_actions(64, ENVS), random_actions(64, THREADED_ENVS)
    rate(aged, one, 1_000_000)

    def afresh(env: Any, *timing: Any) -> Callable[[], float]:
        return lambda: (env.reset(), rate(env, *timing))[1]

    theirs, *ours = in_turns(
        ROUNDS,
        afresh(peer, [[0.0, 0.0, 0.0]], 12_000),
        afresh(single, one, 12_000),
        lambda: rate(aged, one, 12_000),
        afresh(vector, many, 400),
        afresh(lean, many, 400),
        afresh(scattered, many, 400),
        afresh(vector, [np.zeros((ENVS, 3), np.float32)], 400),
        afresh(threaded, most, 400, time.perf_counter),
    )
    aims = {
        "One env": 4,
        "One env, from step 1,000,000": None,
        f"{ENVS:,} envs, one core": None,
        f"{ENVS:,} envs, one core, with no info": 60,
        f"{ENVS:,} envs, from random starts": None,
        f"{ENVS:,} envs, holding as the peer does": None,
        f"{THREADED_ENVS:,} envs, two threads": None,
    }
    for (work, aim), own in zip(aims.items(), ours, strict=True):
        yield Result(work, own, theirs, "steps/s", "lrvx", aim)


if __name__ == "__main__":
    shown(results())
