"""One episode of a model in an env, written down step by step."""

import math
from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.policy import Model
from tapewise.training.envs.single import FloxTradingEnv
from tapewise.training.evaluation.scores import Floats, drawdown_pct, sharpe
from tapewise.venue.units import DAY_NS


@dataclass(frozen=True)
class Curve:
    """Equity at mark before the first order and after each step."""

    ts_ns: NDArray[np.int64]
    equity: Floats
    rewards: Floats  # the changes in equity, unless the env has a penalty or a reward of its own

    @property
    def return_pct(self) -> float:
        return float(100 * (self.equity[-1] / self.equity[0] - 1))

    def scores(self, fold: int = 0) -> dict[str, Any]:
        ratio, steps = sharpe(self.rewards), len(self.rewards)
        years = int(self.ts_ns.max() - self.ts_ns[0]) / (365 * DAY_NS)
        return {
            "fold": fold,
            "return_pct": self.return_pct,
            "sharpe": ratio,
            "sharpe_annualised": ratio * math.sqrt(steps / years) if years else 0.0,
            "max_drawdown_pct": float(drawdown_pct(self.equity).max()),
            "total_reward": float(self.rewards.sum()),
            "steps": steps,
        }


@dataclass(frozen=True)
class Rollout(Curve):
    positions: Floats  # after each step, one column a symbol
    targets: Floats  # what each step's action asked for, as a share of max_position; NaN for a hold
    is_liquidated: bool


def roll_out(env: FloxTradingEnv, model: Model) -> Rollout:
    observation, info = env.reset()
    times, equity = array("q", [info["ts_ns"]]), array("d", [info["equity_at_mark"]])
    rewards, positions, actions = array("d"), array("d"), bytearray()
    is_keyed, terminated, truncated = "positions" in info, False, False
    while not (terminated or truncated):
        observation, reward, terminated, truncated, info = env.step(
            model.predict(observation, deterministic=True)[0]
        )
        times.append(info["ts_ns"])
        equity.append(info["equity_at_mark"])
        rewards.append(reward)
        positions.extend(info["positions"].values() if is_keyed else (info["position"],))
        actions += env._last_action.tobytes()
    steps = len(rewards)
    targets = np.frombuffer(actions).reshape(steps, -1, 3)[:, :, 0]
    by_symbol = np.asarray(positions).reshape(steps, -1)
    return Rollout(np.asarray(times), np.asarray(equity), np.asarray(rewards), by_symbol, targets, terminated)
