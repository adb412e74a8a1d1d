"""One episode of a model or of a script in an env."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.row_file import RowFile, divert_fills, rows_in_a_chunk
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.deciding import Decider
from tapewise.strategies.bundles.kernels import Network, Program
from tapewise.strategies.engine.baselines import Baseline
from tapewise.strategies.engine.decoding import ACTION_WIDTH
from tapewise.strategies.models import Actor, Model
from tapewise.training.engine.playing import Chunk, note_markets, play, write_markets
from tapewise.training.envs.info import RESULT_ROW, results_table
from tapewise.training.envs.single import FloxTradingEnv
from tapewise.training.envs.streamed import StreamedEnv, ValidationEnv
from tapewise.training.evaluation.scores import Floats, Ints
from tapewise.training.evaluation.steps import Rollout, add_steps, step_row
from tapewise.venue.simulator import REPORT_ROW

# Gets the first step and a count. Gives the targets of those steps, as shares of the largest positions.
Script: TypeAlias = Callable[[int, int], Floats]

_CHUNK_STEPS = 4_096
_NONE = np.empty(0, np.float32)
_NO_PROGRAM = Program(Network.allocate(inputs=0, layers=0, scalings=0, outputs=0), _NONE, _NONE)
_NO_NETWORK = Decider(_NO_PROGRAM, _NONE, _NONE, np.empty(0))


class StandIns(NamedTuple):
    """What a model is shown in place of some of its observation. The run ends with the last row."""

    places: Ints
    values: NDArray[np.float32]  # a row a step

    def shown(self, observation: Any, step: int) -> NDArray[np.float32]:
        parts = observation.values() if isinstance(observation, Mapping) else [observation]
        flat: NDArray[np.float32] = np.concatenate(list(parts), axis=None, dtype=np.float32)
        flat[self.places] = self.values[step]
        return flat


def roll_out(env: FloxTradingEnv, model: Model, stand_ins: StandIns | None = None) -> Rollout:
    """The env needs a venue."""
    if decider := decider_for(env, model):
        return _play(env, decider, None, stand_ins)
    return _step_through(env, model, stand_ins)


def follow(env: FloxTradingEnv, script: Script) -> Rollout:
    """By market order, in an env with continuous actions and the default reward. Only the account is kept."""
    return _play(env, _NO_NETWORK, script, None)


def follow_baseline(env: FloxTradingEnv, baseline: Baseline) -> Rollout:
    """The env must have no builder."""
    return _play(env, _NO_NETWORK, None, None, baseline)


def decider_for(env: FloxTradingEnv, model: Model) -> Decider | None:
    """None if a step needs any of the user's code."""
    if (
        type(env) not in (FloxTradingEnv, StreamedEnv, ValidationEnv)
        or env.reward_fn
        or env._has_keyed_actions
    ):
        return None
    if not isinstance(model, Bundle) or len(model.symbol_ids) != len(env._symbol_ids):
        return None
    return model._decider(env._observer, env._discrete)


class _Writer:
    """Resets the env, and takes down its steps a chunk at a time."""

    def __init__(self, env: FloxTradingEnv, stand_ins: StandIns | None, keeps_symbols: bool = True) -> None:
        assert env._simulator
        symbols, (self.observation, info) = len(env._symbol_ids), env.reset()
        self._env, notes = env, len(env._task.notes)
        self.simulator, self.steps = env._simulator, RowFile(step_row(symbols * keeps_symbols, notes))
        self.most_steps = math.inf if stand_ins is None else len(stand_ins.values)
        self.size = min(rows_in_a_chunk(step_row(symbols, notes)), _CHUNK_STEPS)
        self.markets = np.empty((self.size, (2 + notes) * symbols))
        self.actions = np.zeros((self.size, len(env._task.axes) * symbols))
        # Any other env is a user's, who may still ask its stack for the fills.
        self._fills = divert_fills(self.simulator) if isinstance(env, StreamedEnv) else None
        write_markets(self.simulator.venue, env._trader, self.markets[0])
        start = np.array([info["ts_ns"]]), np.array([info["equity_at_mark"]]), np.zeros(1)
        add_steps(self.steps, *start, self.markets[:1], math.nan)

    @property
    def room(self) -> int:
        return int(min(self.size, self.most_steps + 1 - len(self.steps)))

    def add(self, ts_ns: Ints, equity: Floats, rewards: Floats) -> None:
        count = len(ts_ns)
        add_steps(
            self.steps,
            ts_ns,
            equity,
            rewards,
            self.markets[:count],
            self._env._settings.gists_of(self.actions[:count]),
        )

    def rollout(self) -> Rollout:
        fills, account = (
            RowFile(REPORT_ROW) if self._fills is None else self._fills,
            self.simulator.venue.account,
        )
        fills.add(self.simulator.fill_rows())
        return Rollout(self.steps, fills, account.liquidations > 0, account.fees_paid, account.funding_paid)


def _play(
    env: FloxTradingEnv,
    decider: Decider,
    script: Script | None,
    stand_ins: StandIns | None,
    baseline: Baseline = Baseline.NONE,
) -> Rollout:
    writer, has_ended = _Writer(env, stand_ins, keeps_symbols=script is None), False
    simulator, episode, table = writer.simulator, env._episode, results_table(writer.size)
    results = table.raw_rows().view(RESULT_ROW).ravel()
    places, values = stand_ins or (np.empty(0, np.int64), np.empty((0, 0), np.float32))
    while not has_ended and (room := writer.room):
        if script:
            writer.actions[:room, ::ACTION_WIDTH] = script(episode.steps, room)
        shown, done = values[episode.steps :], 0
        chunk = Chunk(writer.actions[:room], baseline.value, writer.markets, table, places, shown)
        while True:
            market = env._feed.events, env._table.rows
            done, has_ended = play(simulator.venue, episode, *market, decider, chunk, done)
            if has_ended or done == room:
                break
            env._go_on(simulator, 0)
        writer.add(*(results[name][:done] for name in ("ts_ns", "equity_at_mark", "reward")))
    env._is_running = False
    return writer.rollout()


def _step_through(env: FloxTradingEnv, model: Model, stand_ins: StandIns | None) -> Rollout:
    writer, actor, has_ended = _Writer(env, stand_ins), Actor(model), False
    observation = writer.observation
    while not has_ended and (room := writer.room):
        rows: list[tuple[int, float, float]] = []
        while not has_ended and len(rows) < room:
            shown = stand_ins.shown(observation, env._episode.steps) if stand_ins else observation
            observation, reward, terminated, truncated, info = env.step(actor.act(shown))
            note_markets(writer.simulator.venue, env._trader, writer.markets, len(rows))
            writer.actions[len(rows)], has_ended = env._last_action, terminated or truncated
            rows.append((info["ts_ns"], info["equity_at_mark"], reward))
        writer.add(*map(np.array, zip(*rows, strict=True)))
    return writer.rollout()
