"""One episode of a model in an env, written down step by step."""

import math
from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.deciding import Decider
from tapewise.strategies.bundles.kernels import Network, Program
from tapewise.strategies.engine.decoding import ACTION_WIDTH
from tapewise.strategies.models import Actor, Model
from tapewise.training.engine.playing import play
from tapewise.training.envs.info import RESULT_ROW, results_table
from tapewise.training.envs.single import FloxTradingEnv
from tapewise.training.evaluation.scores import Floats, drawdown_pct, sharpe
from tapewise.venue.units import DAY_NS

_CHUNK_STEPS = 4_096
_NONE = np.empty(0, np.float32)
_NO_PROGRAM = Program(Network.allocate(inputs=0, layers=0, scalings=0, outputs=0), _NONE, _NONE)
_NO_NETWORK = Decider(_NO_PROGRAM, _NONE, _NONE, np.empty(0))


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
    decider = _decider_for(env, model)
    return _play(env, decider, env._hold[np.newaxis]) if decider else _step_through(env, model)


def follow(env: FloxTradingEnv, script: Floats) -> Rollout:
    """A row of actions a step, in an env with a venue and the default reward. The last row repeats."""
    return _play(env, _NO_NETWORK, script)


def _decider_for(env: FloxTradingEnv, model: Model) -> Decider | None:
    """None if a step needs any of the user's code."""
    if type(env) is not FloxTradingEnv or env.venue_stack is None or env.reward_fn or env._has_keyed_actions:
        return None
    if not isinstance(model, Bundle) or len(model.symbol_ids) != len(env._symbol_ids):
        return None
    return model._decider(env._observer, env._discrete)


def _play(env: FloxTradingEnv, decider: Decider, script: Floats) -> Rollout:
    _, info = env.reset()
    simulator, episode, market = env._simulator, env._episode, (env._feed.events, env._table.rows)
    assert simulator is not None
    table, parts, has_ended = results_table(_CHUNK_STEPS), [], False
    results = table.raw_rows().view(RESULT_ROW).ravel()
    while not has_ended:
        actions = script.take(episode.steps + np.arange(_CHUNK_STEPS), axis=0, mode="clip")
        positions, done = np.empty((_CHUNK_STEPS, len(env._symbol_ids))), 0
        while done < _CHUNK_STEPS and not has_ended:
            done, has_ended = play(
                simulator.venue, episode, *market, decider, actions, positions, table, done
            )
            simulator.store_fills()
        columns = results["ts_ns"], results["equity_at_mark"], results["reward"]
        parts.append([part[:done].copy() for part in (*columns, positions, actions[:, ::ACTION_WIDTH])])
    env._is_running = False
    times, equity, rewards, by_symbol, targets = map(np.concatenate, zip(*parts, strict=True))
    times, equity = np.append(info["ts_ns"], times), np.append(info["equity_at_mark"], equity)
    return Rollout(times, equity, rewards, by_symbol, targets, bool(results["terminated"][done - 1]))


def _step_through(env: FloxTradingEnv, model: Model) -> Rollout:
    (observation, info), actor = env.reset(), Actor(model)
    times, equity = array("q", [info["ts_ns"]]), array("d", [info["equity_at_mark"]])
    rewards, positions, actions = array("d"), array("d"), bytearray()
    is_keyed, terminated, truncated = "positions" in info, False, False
    while not (terminated or truncated):
        observation, reward, terminated, truncated, info = env.step(actor.act(observation))
        times.append(info["ts_ns"])
        equity.append(info["equity_at_mark"])
        rewards.append(reward)
        positions.extend(info["positions"].values() if is_keyed else (info["position"],))
        actions += env._last_action.tobytes()
    steps = len(rewards)
    targets = np.frombuffer(actions).reshape(steps, -1, ACTION_WIDTH)[:, :, 0]
    by_symbol = np.asarray(positions).reshape(steps, -1)
    return Rollout(np.asarray(times), np.asarray(equity), np.asarray(rewards), by_symbol, targets, terminated)
