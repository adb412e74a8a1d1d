"""Stock env steps a second on one core, beside gym-anytrading on its data: python benchmarks/stocks.py"""

import time
from itertools import cycle, islice

import gym_anytrading
import gymnasium
import numpy as np

from tapewise.rl_env import StockTradingEnv, StockVectorEnv

ROUNDS = 9
ENVS = 1_024
STEPS = 50_000
BATCH_STEPS = 2_500  # more than an episode, so that the resets count


def single_rate(env, actions):
    env.reset(seed=0)
    began = time.process_time()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return len(actions) / (time.process_time() - began)


def batch_rate(env, actions):
    env.reset(seed=0)
    began = time.process_time()
    for action in islice(cycle(actions), BATCH_STEPS):
        env.step(action)
    return ENVS * BATCH_STEPS / (time.process_time() - began)


def main():
    prices = gym_anytrading.datasets.STOCKS_GOOGL
    peer = gymnasium.make("stocks-v0").unwrapped  # as ours is, without Gymnasium's wrappers
    single, vector = StockTradingEnv(prices), StockVectorEnv(prices, ENVS)
    scattered = StockVectorEnv(prices, ENVS, episode_steps=256)
    lean = StockVectorEnv(prices, ENVS, full_info=False)
    rng = np.random.default_rng(0)
    one, many = rng.integers(2, size=STEPS).tolist(), list(rng.integers(2, size=(64, ENVS)))

    rounds = [  # in turns, so that a change in the machine's load hits all alike
        (
            single_rate(peer, one),
            single_rate(single, one),
            batch_rate(vector, many),
            batch_rate(scattered, many),
            batch_rate(lean, many),
        )
        for _ in range(ROUNDS)
    ]
    names = "gym-anytrading's stocks-v0", "one env", f"{ENVS:,} envs", f"{ENVS:,} envs, 256-step episodes"
    names += (f"{ENVS:,} envs, with no info",)
    rates = np.median(rounds, axis=0)
    for name, own in zip(names, rates, strict=True):
        print(f"{name:32}{own:14,.0f} steps/s{own / rates[0]:8.1f}x")


if __name__ == "__main__":
    main()
