"""What a policy must beat: scripts of market orders, for the policy's own tape, venue and cadence."""

import numpy as np

from tapewise.strategies.engine.decoding import ACTION_WIDTH
from tapewise.training.envs.single import FloxTradingEnv
from tapewise.training.evaluation.rollout import Rollout
from tapewise.training.evaluation.scores import Floats


def constant(share: float, symbols: int) -> Floats:
    return _market_orders(np.full((1, symbols), share))


def random_twin(policy: Rollout, env: FloxTradingEnv, rng: np.random.Generator) -> Floats:
    """The policy's own positions at the wrong times: the same turnover and exposure, and no timing."""
    settings = env._settings
    sizes = [settings.symbols[i].action.max_position for i in settings.symbol_ids]
    actions = _market_orders(shifted(policy.positions / sizes, rng).clip(-1, 1))
    # A policy that was liquidated has fewer steps than the tape: the twin then stays flat.
    return np.vstack([actions, constant(0, len(sizes))])


def shifted(positions: Floats, rng: np.random.Generator) -> Floats:
    return np.roll(positions, round(rng.uniform(0.1, 0.9) * len(positions)), axis=0)


def _market_orders(shares: Floats) -> Floats:
    actions = np.zeros((len(shares), ACTION_WIDTH * shares.shape[1]))
    actions[:, ::ACTION_WIDTH] = shares
    return actions
