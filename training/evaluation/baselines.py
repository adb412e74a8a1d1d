"""What a policy must beat. Each trades by market order, on the policy's own tape, venue and cadence."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np

from tapewise.strategies.engine.decoding import ACTION_WIDTH
from tapewise.training.envs.single import FloxTradingEnv
from tapewise.training.evaluation.rollout import Rollout
from tapewise.training.evaluation.scores import Floats


class Playback:
    """A model that ignores what it sees."""

    def __init__(self, actions: Iterator[Floats]) -> None:
        self._actions = actions

    def predict(self, observation: Any, /, *, deterministic: bool = True) -> tuple[Floats, None]:
        return next(self._actions), None


def constant(share: float, symbols: int) -> Playback:
    return Playback(repeat(_market_orders(np.full((1, symbols), share))[0]))


def random_twin(policy: Rollout, env: FloxTradingEnv, rng: np.random.Generator) -> Playback:
    """The policy's own positions at the wrong times: the same turnover and exposure, and no timing."""
    settings = env._settings
    sizes = [settings.symbols[i].action.max_position for i in settings.symbol_ids]
    actions = _market_orders(shifted(policy.positions / sizes, rng).clip(-1, 1))
    # A policy that was liquidated has fewer steps than the tape: the twin then stays flat.
    return Playback(row for part in (actions, repeat(np.zeros(actions.shape[1]))) for row in part)


def shifted(positions: Floats, rng: np.random.Generator) -> Floats:
    return np.roll(positions, round(rng.uniform(0.1, 0.9) * len(positions)), axis=0)


def _market_orders(shares: Floats) -> Floats:
    actions = np.zeros((len(shares), ACTION_WIDTH * shares.shape[1]))
    actions[:, ::ACTION_WIDTH] = shares
    return actions
