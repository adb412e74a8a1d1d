"""PPO from RLlib, which needs `pip install "ray[rllib]"`."""

import gymnasium
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune import register_env
from torch import nn

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, make_bundle


def make_env(_config=None) -> gymnasium.Env:
    return FloxTradingEnv.from_venue_stack(
        tw.VenueStack.binance_um_futures(1, 10_000.0),
        tape=tw.synthesize(trades=50_000, seed=1, signal=1.0),
        action_mode="discrete",
        qty=0.02,
        tick_size=0.1,
        lot_size=0.001,
        features="stationary",
        decision_interval="2s",
        episode_steps=256,
    )


register_env("tape", make_env)
config = (
    PPOConfig()
    .environment("tape")
    .env_runners(num_env_runners=0, num_envs_per_env_runner=8)
    .training(gamma=0.9, lr=1e-3, train_batch_size_per_learner=2_048, minibatch_size=512, num_epochs=4)
    .rl_module(model_config={"fcnet_hiddens": [64, 64]})
    .debugging(seed=0)
)
algorithm = config.build_algo()
for _ in range(2):
    algorithm.train()

# The actor is RLlib's encoder and then its policy head, both dense.
module = algorithm.get_module()
make_bundle(nn.Sequential(module.encoder.actor_encoder.net.mlp, module.pi.net.mlp), make_env()).save(
    "rllib.bundle"
)
algorithm.stop()
print("wrote rllib.bundle")
