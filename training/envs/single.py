"""One episode at a time, against the simulated venue or with ideal fills."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from tapewise.replay.tape import TapeLike
from tapewise.strategies.actions import warn_of_clipping
from tapewise.strategies.engine.calls import observe
from tapewise.strategies.observer import Observation
from tapewise.strategies.settings import PolicySettings
from tapewise.strategies.tasks.parent_order import progress_of
from tapewise.training.engine.calls import step_ideal, step_one
from tapewise.training.engine.episode import Episode
from tapewise.training.envs.builder_feed import BuilderFeed
from tapewise.training.envs.info import (
    IDEAL_KEYS,
    RESULT_STRUCT,
    Info,
    custom_reward,
    info_of,
    results_table,
)
from tapewise.training.envs.setup import EnvSetup, space_like
from tapewise.training.envs.starts import Start
from tapewise.venue.errors import InputError
from tapewise.venue.simulator import Simulator
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SCALE

_unpack = RESULT_STRUCT.unpack


class FloxTradingEnv(EnvSetup, gymnasium.Env[Any, Any]):
    """It takes the options of `EnvOptions`, and keeps each as an attribute."""

    metadata = {"render_modes": ["ansi"], "render_fps": 30}  # noqa: RUF012  (Gymnasium's own form)

    def __init__(
        self,
        trades: TapeLike | None = None,
        *,
        venue_stack: VenueStack | None = None,
        tape: TapeLike | None = None,
        tapes: Mapping[int, TapeLike] | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        if trades is not None and tape is not None:
            raise InputError("trades= and tape= are two names for one thing: give one")
        super().__init__(venue_stack, tape if trades is None else trades, tapes, options)
        self.venue_stack, self.render_mode = venue_stack, render_mode
        self.action_space = self._new_action_space()
        self.action_space.seed(self.seed)
        self._simulator = venue_stack._simulator if venue_stack else None
        self._blueprint = self._prepare(self._simulator) if self._simulator else None
        self._episode = Episode(self._starts.template.memory.copy())
        self._trader = self._episode.trader
        self._builder_feed = BuilderFeed(self._feed, self._starts, self._observer)
        self._results = results_table(1)
        self._results_row: Any = self._results.raw_rows().data
        self._hold = self._last_action = np.full(len(self._task.axes) * len(self._symbol_ids), math.nan)
        self._action_buffer = self._hold.copy()
        self._box_shape = None if self._discrete or self._has_keyed_actions else self._hold.shape
        self._observation_space: spaces.Space[Any] | None = None
        self._blank = np.zeros(self._observer.width, np.float32)
        self._written: NDArray[np.float32] | None = None
        self._returns_written = self._observer.is_plain and not self._overrides_observation()
        self._is_plain = self._observer.is_plain and self._simulator is not None
        self._last_total_pnl = 0.0
        self._has_reset = self._is_running = False
        self._last_info: Info = {}
        self._claim = object()

    @classmethod
    def from_tape(cls, path: TapeLike, **options: Any) -> Self:
        """Ideal fills: no spread, fee or latency."""
        return cls(path, **options)

    @classmethod
    def from_venue_stack(
        cls,
        venue_stack: VenueStack,
        *,
        tape: TapeLike | None = None,
        tapes: Mapping[int, TapeLike] | None = None,
        **options: Any,
    ) -> Self:
        """The env drives this very stack, and resets it."""
        return cls(venue_stack=venue_stack, tape=tape, tapes=tapes, **options)

    @property
    def observation_space(self) -> spaces.Space[Any]:
        # Found at first use, since a subclass's `_observation` may need all of its `__init__` to have run.
        if self._observation_space is None:
            if self._overrides_observation() and not self._has_reset:
                self._restart(Start(self._starts.template.memory))
            elif not self._has_reset:
                self._observer.reset()
            self._observation_space = space_like(self._observation())
        return self._observation_space

    @observation_space.setter
    def observation_space(self, space: spaces.Space[Any]) -> None:
        self._observation_space = space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        seed = self.seed if seed is None and not self._has_reset else seed
        super().reset(seed=seed)
        if seed is not None:
            self.action_space.seed(seed)
        self._restart(self._starts.draw(self.np_random))
        self._has_reset = self._is_running = True
        return self._observation(), self._last_info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        simulator = self._simulator
        if not self._is_running or (simulator is not None and simulator.driver is not self._claim):
            self._make_ready()
        if type(action) is np.ndarray and action.shape == self._box_shape:
            numbers = self._action_buffer
            numbers[...] = action
        else:
            numbers = self._discrete.one(action) if self._discrete else self._read_continuous(action)
        results = self._advance(numbers)
        info, reward, terminated, truncated = self._last_info, results[1], results[2], results[3]
        if terminated or truncated:
            self._is_running = False
        if self.reward_fn is not None:
            reward = custom_reward(self.reward_fn, self, info, results[0], self.reject_penalty)
        self._last_total_pnl = info["realized_pnl"] + info["unrealized_pnl"]
        if results[-1]:
            warn_of_clipping(self._task)
        if self._returns_written:
            observation, self._written = self._written, None
            return observation, reward, terminated, truncated, info
        return self._observation(), reward, terminated, truncated, info

    def progress(self) -> dict[str, Any] | None:
        """Of the episode's parent order, if it has one: the keys of `tapewise execute --json`."""
        parents = self._trader.symbols[0].parent
        return progress_of(parents[0]) if len(parents) else None

    def render(self) -> Any:
        info = self._last_info
        if not info:
            return "not started"
        equity = f"  equity {info['equity_at_mark']:,.2f}" if self._simulator else ""
        position = info.get("positions", info["position"])
        market = f"step {info['step']}  price {info['price']}"
        return f"{market}  position {position}  pnl {self._last_total_pnl:+,.2f}{equity}"

    def _observation(self) -> Observation:
        """Override it for training alone. Only an `observation_builder` carries over to a policy."""
        written, self._written = self._written, None
        if written is None:
            written = np.empty(self._observer.width, np.float32)
            observe(self._trader, written)
        return written if self._observer.is_plain else self._observer.present(written, self._trader)

    def _restart(self, start: Start) -> None:
        if self._simulator:
            if self._simulator.blueprint is not self._blueprint:
                self._blueprint = self._prepare(self._simulator)
            self._simulator.reset()
            self._simulator.driver = self._claim
        episode = self._episode
        episode.memory[:], episode.start, episode.row, episode.draw = start
        if self._observer.custom:
            self._builder_feed.restart(self._observer, start.start)
        self._last_total_pnl = 0.0
        self._advance(self._hold)

    def _advance(self, action: NDArray[np.float64]) -> tuple[Any, ...]:
        """Return the fields of `StepResult`."""
        episode, simulator, out = self._episode, self._simulator, self._results
        seen = 0 if self._is_plain else max(episode.cursor, episode.start)
        self._last_action = action
        self._written = written = self._blank.copy()
        if simulator is None:
            step_ideal(episode, self._feed.events, self._table.rows, float(action[0]), written, out)
        else:
            venue = simulator.venue
            while not step_one(venue, episode, self._feed.events, self._table.rows, action, written, out):
                seen = self._go_on(simulator, seen)
        results = _unpack(self._results_row)
        self._last_info = info = info_of(results)
        if not self._is_plain:
            if self._observer.custom:
                self._observer.dispatch(self._feed.events[seen : episode.cursor])
            if simulator is None:
                self._last_info = {key: info[key] for key in IDEAL_KEYS}
            elif self._observer.is_keyed:
                info["positions"] = self._positions(simulator)
        return results

    def _go_on(self, simulator: Simulator, seen: int) -> int:
        """A compiled step has stopped short. Return the first event that the builders have yet to see."""
        simulator.store_fills()
        return seen

    def _positions(self, simulator: Simulator) -> dict[int, float]:
        return {i: simulator.market(i).position.qty / SCALE for i in self._symbol_ids}

    def _make_ready(self) -> None:
        if not self._has_reset:
            self.reset()
        elif not self._is_running:
            raise ResetNeeded("the episode has ended: call reset() before step()")
        else:
            raise ResetNeeded(
                "this env's stack has been reset or taken over since its episode began. "
                "Give each env and broker its own: stack.copy()"
            )

    def _overrides_observation(self) -> bool:
        return type(self)._observation is not FloxTradingEnv._observation

    def _policy_parts(self) -> tuple[PolicySettings, Mapping[int, Any]]:
        if self._overrides_observation():
            raise InputError(
                f"{type(self).__name__} overrides _observation(), which a policy cannot repeat: "
                "move that code into an observation_builder"
            )
        return super()._policy_parts()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_results_row": None}  # a copy of a view would no longer be a view

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._results_row = self._results.raw_rows().data
