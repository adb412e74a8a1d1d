"""Features of your own. The env and the policy drive one builder class, so both see the same numbers.

The commands take it as `--builder custom_features.py:WithStreak`, and import this file to get it.
"""

import numpy as np

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, ObservationBuilder, make_bundle


class WithStreak(ObservationBuilder):
    """Adds how many trades in a row have come from one side."""

    def reset(self):
        super().reset()
        self.streak = 0

    def on_trade(self, price, qty=0.0, is_buy=True, ts_ns=0):
        super().on_trade(price, qty, is_buy, ts_ns)
        self.streak = max(self.streak, 0) + 1 if is_buy else min(self.streak, 0) - 1

    def build(self):
        return np.append(super().build(), np.tanh(self.streak / 10))

    def get_state(self):
        return {"streak": self.streak}

    def set_state(self, state):
        self.streak = state["streak"]


if __name__ == "__main__":
    from stable_baselines3 import PPO

    builder = WithStreak(features="stationary", n_open_slots=4, tick_size=0.1, max_position=0.02)
    env = FloxTradingEnv.from_venue_stack(
        tw.VenueStack.binance_um_futures(1, 10_000.0),
        tape=tw.synthesize(trades=50_000, seed=1, signal=1.0),
        max_position=0.02,
        tick_size=0.1,
        decision_interval="2s",
        observation_builder=builder,
    )
    make_bundle(PPO("MlpPolicy", env, seed=0).learn(2_048), env).save("custom_features.bundle")

    # A bundle holds no code, so it is given the builder again.
    bundle = tw.Bundle.load("custom_features.bundle", observation_builder=builder)
    registry = tw.SymbolRegistry()
    registry.add_symbol("binanceusdm", "BTCUSDT", tick_size=0.1)
    broker = tw.PaperBroker(registry, bundle.stack())
    runner = tw.Runner(registry, broker)
    runner.add_strategy(bundle.policy())
    runner.start()
    runner.replay(tw.synthesize(trades=10_000, seed=2, signal=1.0))
    runner.stop()
    print(len(broker.fills_list()), "fills on paper")
