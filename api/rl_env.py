"""Reinforcement learning: envs, and the pieces that turn a model into a strategy."""

import gymnasium as _gymnasium

from tapewise.strategies.action_decoder import ActionDecoder
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.observation_builder import ObservationBuilder, RestingOrder
from tapewise.strategies.policy import make_rl_policy
from tapewise.training.envs.single import FloxTradingEnv
from tapewise.training.envs.vector import FloxVectorEnv
from tapewise.training.learning.bundling import make_bundle
from tapewise.training.policies import policy_from_env
from tapewise.training.stocks.single import StockTradingEnv
from tapewise.training.stocks.vector import StockVectorEnv
from tapewise.training.walk_forward import WalkForwardRL

__all__ = [
    "ActionDecoder",
    "Bundle",
    "FloxTradingEnv",
    "FloxVectorEnv",
    "ObservationBuilder",
    "RestingOrder",
    "StockTradingEnv",
    "StockTradingEnv_gym_anytrading",
    "StockVectorEnv",
    "WalkForwardRL",
    "make_bundle",
    "make_rl_policy",
    "policy_from_env",
]

StockTradingEnv_gym_anytrading = StockTradingEnv

_gymnasium.register(
    "StockTradingEnv-v0",
    entry_point="tapewise.rl_env:StockTradingEnv",
    vector_entry_point="tapewise.rl_env:StockVectorEnv",
    order_enforce=False,
)
_gymnasium.register(
    "FloxTradingEnv-v0",
    entry_point="tapewise.rl_env:FloxTradingEnv",
    vector_entry_point="tapewise.rl_env:FloxVectorEnv",
    order_enforce=False,  # the first step() resets if nobody has
)
