"""What a policy costs, beside Stable-Baselines3, on one core: python benchmarks/policy.py"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from envs import EQUITY, peer_env
from race import Bound, Result, in_turns, seconds, shown

# isort: split
import torch  # only after lrvx, which `envs` brings
from stable_baselines3 import PPO

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, FloxVectorEnv, make_bundle
from tapewise.training.envs.rebuilding import env_for_bundle
from tapewise.training.evaluation.rollout import roll_out
from tapewise.training.learning.learners import NUM_ENVS, Learner
from tapewise.training.learning.scaled_env import ScaledEnv

OPTIONS = {"max_position": 0.05, "tick_size": 0.1}
TRADES, PEER_STEPS, ROUNDS = 200_000, 2_000, 7


def restless_model(tape: tw.Tape) -> tuple[PPO, tw.Bundle, Any]:
    """Also an observation for it."""
    stack = tw.VenueStack.binance_um_futures(1, EQUITY)
    env = FloxTradingEnv.from_venue_stack(stack, tape=tape, window_size=32, **OPTIONS)
    model = PPO("MlpPolicy", env, seed=0)
    with torch.no_grad():
        model.policy.action_net.weight *= 100  # an untrained policy would hardly ever change its mind
    return model, make_bundle(model, env), env.reset()[0]


def trade_to_signal(tape: tw.Tape, model: PPO, bundle: tw.Bundle, observation: Any) -> Result:
    """From the call of Runner.on_trade until the paper broker has the order, its matching included."""
    stamps: list[int] = []

    class Timed(tw.PaperBroker):
        def on_signal(self, signal: tw.Signal) -> None:
            stamps.append(time.perf_counter_ns())
            super().on_signal(signal)

    registry = tw.SymbolRegistry()
    registry.add_symbol("benchmark", "BTCUSDT", tick_size=0.1)
    runner = tw.Runner(registry, Timed(registry, bundle.stack()))
    runner.add_strategy(bundle.policy())
    runner.start()
    ours, theirs = [], []
    for start in range(0, TRADES, 1_000):  # in turns, so that a change in the machine's load hits both
        rows = tape.trades[["ts_ns", "price", "qty", "side"]][start : start + 1_000].tolist()
        for ts_ns, price, qty, is_buy in [(t, p / 1e8, q / 1e8, side == 0) for t, p, q, side in rows]:
            stamps.clear()
            began = time.perf_counter_ns()
            runner.on_trade(1, price, qty, is_buy, ts_ns)
            ours += [stamp - began for stamp in stamps[:1]]
        for _ in range(100):
            began = time.perf_counter_ns()
            model.predict(observation, deterministic=True)
            theirs.append(time.perf_counter_ns() - began)
    median, p99, p999 = np.percentile(ours, [50, 99, 99.9]) / 1e3
    print(f"Trade to signal: {len(ours):,} signals; p99 {p99:.0f} µs, p99.9 {p999:.0f} µs")
    return Result("Trade in to signal out", median, np.median(theirs) / 1e3, "µs", "SB3 predict", 20)


def evaluation(tape: tw.Tape, model: PPO, bundle: tw.Bundle) -> Result:
    peer = peer_env(tape)

    def our_rate() -> float:
        steps = []
        took = seconds(lambda: steps.append(roll_out(env_for_bundle(bundle, tape, bundle.stack()), bundle)))
        return len(steps[0].rewards) / took

    def peer_steps() -> None:
        observation, _ = peer.reset()
        for _ in range(PEER_STEPS):
            model.predict(np.asarray(observation, np.float32), deterministic=True)
            observation = peer.step([0.0, 0.0, 0.0])[0]  # holding is its quickest

    ours, theirs = in_turns(ROUNDS, our_rate, lambda: PEER_STEPS / seconds(peer_steps))
    return Result("Evaluating a bundle", ours, theirs, "steps/s", "lrvx with predict", 50)


def share_of_training() -> Bound:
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
        def step(self, actions: Any) -> Any:
            began = time.perf_counter()
            result = super().step(actions)
            spent.append(time.perf_counter() - began)
            return result

    learner = Learner("ppo", Timed(vector, 0), 0, 500_000)
    began = time.perf_counter()
    learner.learn_until(500_000, 0, lambda: None)
    return Bound("The env's share of PPO's time", 100 * sum(spent) / (time.perf_counter() - began), "%", 15)


def results() -> Iterator[Result | Bound]:
    torch.set_num_threads(1)
    tape = tw.synthesize(trades=TRADES, seed=0)
    model, bundle, observation = restless_model(tape)
    yield trade_to_signal(tape, model, bundle, observation)
    yield evaluation(tape, model, bundle)
    yield share_of_training()


if __name__ == "__main__":
    shown(results())
