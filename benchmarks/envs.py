"""Env steps a second on one core, beside flox's env on the same tape: python benchmarks/envs.py"""

import time
from itertools import cycle, islice

import lrvx  # before anything that may bring pandas
import lrvx.rl_env
import numpy as np

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, FloxVectorEnv

OPTIONS = {"qty": 0.01, "max_position": 0.05, "tick_size": 0.1, "window_size": 32}
EQUITY = 1e9  # so that random trading never runs out of margin, which would make steps cheaper
ROUNDS = 7
ENVS = 1_024


def random_actions(*shape):
    return np.random.default_rng(0).uniform((-1, -50, 0), (1, 50, 2), (*shape, 3)).astype(np.float32)


def rate(env, actions, steps):
    chosen = list(islice(cycle(actions), steps))
    began = time.process_time()
    for action in chosen:
        env.step(action)
    return steps / (time.process_time() - began)


def main():
    tape = tw.synthesize(trades=1_100_000, seed=0)
    rows = [
        (t, p / 1e8, q / 1e8, s) for t, p, q, s in tape.trades[["ts_ns", "price", "qty", "side"]].tolist()
    ]
    peer = lrvx.rl_env.LrvxTradingEnv.from_venue_stack(
        lrvx.VenueStack.binance_um_futures(1, EQUITY), tape=rows, **OPTIONS
    )
    stack = tw.VenueStack.binance_um_futures(1, EQUITY)
    single, aged = (FloxTradingEnv.from_venue_stack(stack.copy(), tape=tape, **OPTIONS) for _ in range(2))
    vector, scattered = (
        FloxVectorEnv.from_venue_stack(
            stack, num_envs=ENVS, tape=tape, episode_steps=steps, seed=0, **OPTIONS
        )
        for steps in (None, 10_000)
    )
    one, many = list(random_actions(4_096)), list(random_actions(64, ENVS))
    rate(aged, one, 1_000_000)

    rounds = []
    for _ in range(ROUNDS):  # in turns, so that a change in the machine's load hits all alike
        for env in (peer, single, vector, scattered):
            env.reset()
        rate(single, one, 1_000)
        rounds.append(
            (
                rate(peer, [[0.0, 0.0, 0.0]], 12_000),
                rate(single, one, 12_000),
                rate(aged, one, 12_000),
                ENVS * rate(vector, many, 500),
                ENVS * rate(scattered, many, 500),
            )
        )
    names = "lrvx, holding", "one env, from step 1,000", "one env, from step 1,000,000", f"{ENVS:,} envs"
    names += (f"{ENVS:,} envs, random starts",)
    rates = np.median(rounds, axis=0)
    for name, own in zip(names, rates, strict=True):
        print(f"{name:30}{own:14,.0f} steps/s{own / rates[0]:8.1f}x")


if __name__ == "__main__":
    main()
