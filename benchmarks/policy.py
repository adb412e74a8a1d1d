"""What a policy costs, beside Stable-Baselines3, on one core: python benchmarks/policy.py"""

import time

import numpy as np
import torch
from stable_baselines3 import PPO

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, FloxVectorEnv, make_bundle
from tapewise.training.learning.learners import NUM_ENVS, Learner
from tapewise.training.learning.scaled_env import ScaledEnv

OPTIONS = {"max_position": 0.05, "tick_size": 0.1}


def trade_to_signal():
    """From the call of Runner.on_trade until the paper broker has the order, its matching included."""
    tape, stack = tw.synthesize(trades=30_000, seed=0), tw.VenueStack.binance_um_futures(1, 1e9)
    env = FloxTradingEnv.from_venue_stack(stack.copy(), tape=tape, window_size=32, **OPTIONS)
    model = PPO("MlpPolicy", env, seed=0)
    with torch.no_grad():
        model.policy.action_net.weight *= 100  # an untrained policy would hardly ever change its mind
    stamps = []

    class Timed(tw.PaperBroker):
        def on_signal(self, signal):
            stamps.append(time.perf_counter_ns())
            super().on_signal(signal)

    registry = tw.SymbolRegistry()
    registry.add_symbol("benchmark", "BTCUSDT", tick_size=0.1)
    runner = tw.Runner(registry, Timed(registry, stack))
    runner.add_strategy(make_bundle(model, env).policy())
    runner.start()
    ours, theirs, observation = [], [], env.reset()[0]
    rows = tape.trades[["ts_ns", "price", "qty", "side"]].tolist()
    for start in range(0, len(rows), 1_000):  # in turns, so that a change in the machine's load hits both
        for ts_ns, price, qty, side in rows[start : start + 1_000]:
            stamps.clear()
            began = time.perf_counter_ns()
            runner.on_trade(1, price / 1e8, qty / 1e8, side == 0, ts_ns)
            ours += [stamp - began for stamp in stamps[:1]]
        for _ in range(100):
            began = time.perf_counter_ns()
            model.predict(observation, deterministic=True)
            theirs.append(time.perf_counter_ns() - began)
    median, p99 = np.percentile(ours, [50, 99]) / 1e3
    peer = np.median(theirs) / 1e3
    print(f"trade to signal: median {median:.1f} µs, p99 {p99:.1f} µs, over {len(ours):,} signals")
    print(
        f"Stable-Baselines3's predict alone: median {peer:.0f} µs, which is {peer / median:.1f} times as long"
    )


def share_of_training():
    """As `tapewise train` runs it, with its scaling of observations, actions and rewards counted as env."""
    vector = FloxVectorEnv.from_venue_stack(
        tw.VenueStack.binance_um_futures(),
        num_envs=NUM_ENVS["ppo"],
        tape=tw.synthesize(trades=500_000, seed=0, signal=1.0),
        features="stationary",
        decision_interval="2s",
        episode_steps=256,
        max_price_offset_ticks=5,
        **OPTIONS,
    )
    spent = []

    class Timed(ScaledEnv):
        def step(self, actions):
            began = time.perf_counter()
            result = super().step(actions)
            spent.append(time.perf_counter() - began)
            return result

    learner = Learner("ppo", Timed(vector, 0), 0, 500_000)
    began = time.perf_counter()
    learner.learn_until(500_000, 0, lambda: None)
    seconds = time.perf_counter() - began
    print(f"PPO: {learner.steps / seconds:,.0f} steps/s, {sum(spent) / seconds:.1%} of it in the env")


if __name__ == "__main__":
    torch.set_num_threads(1)
    trade_to_signal()
    share_of_training()
