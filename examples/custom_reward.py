"""Features and a reward of your own, as formulas. The bundle stores them, so it runs like any other."""

from stable_baselines3 import PPO

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, make_bundle

env = FloxTradingEnv.from_venue_stack(
    tw.VenueStack.binance_um_futures(1, 10_000.0),
    tape=tw.synthesize(trades=50_000, seed=1, signal=1.0),
    max_position=0.02,
    tick_size=0.1,
    lot_size=0.001,
    features={"flow": 'sum(side * qty, "5s") / sum(qty, "5s")', "inventory": "position"},
    reward="pnl - 0.05 * position ** 2",
    decision_interval="2s",
)
model = PPO("MlpPolicy", env, seed=0).learn(2_048)
make_bundle(model, env).save("custom_reward.bundle")
print("wrote custom_reward.bundle")
