"""Many episodes on one tape, stepped in one compiled call."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from tapewise.replay.tape import TapeLike
from tapewise.strategies.actions import warn_of_clipping
from tapewise.strategies.builder_driver import BOOK_LEVELS_SHOWN
from tapewise.training.engine.calls import step_many
from tapewise.training.engine.fetching import footprint_of
from tapewise.training.envs.batches import MAX_ENVS, final_info, generators_for
from tapewise.training.envs.builder_feed import BuilderFeed
from tapewise.training.envs.info import RESULT_ROW, Info, custom_reward, results_table
from tapewise.training.envs.setup import EnvSetup, space_like
from tapewise.training.envs.sharing import shared_for
from tapewise.training.envs.snapshot import Snapshot
from tapewise.training.envs.threads import MAX_THREADS, in_threads
from tapewise.venue.blueprint import Blueprint
from tapewise.venue.engine.state import Venue
from tapewise.venue.errors import InputError
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SCALE, whole_number

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv


class _Member:
    """What `reward_fn` gets for `env`: the vector env's settings, with one episode's own PnL."""

    def __init__(self, settings: dict[str, Any], index: int) -> None:
        vars(self).update(settings)
        self.index, self._last_total_pnl = index, 0.0


class FloxVectorEnv(EnvSetup, VectorEnv[Any, Any, Any]):
    """Env i gives what a FloxTradingEnv with seed + i gives. One that ends is reset in the same step."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012  (Gymnasium's own form)

    def __init__(
        self,
        venue_stack: VenueStack,
        num_envs: int,
        *,
        tape: TapeLike | None = None,
        tapes: Mapping[int, TapeLike] | None = None,
        threads: int = 1,
        full_info: bool = True,
        **options: Any,
    ) -> None:
        self.num_envs = whole_number(num_envs, "num_envs", 1, MAX_ENVS)
        self.threads = whole_number(threads, "threads", 1, MAX_THREADS)
        self.full_info = full_info
        if venue_stack is None:
            raise InputError("a vector env needs a VenueStack")
        super().__init__(venue_stack, tape, tapes, options)
        self.venue_stack = venue_stack.copy()
        self._pristine = self._lean_venue(self._prepare(self.venue_stack._simulator))
        self._venues = self._pristine.repeated(self.num_envs)
        self._shared = shared_for(self._feed, self._starts.spans, self._settings, self._pristine)
        self._starts.template.least_levels = BOOK_LEVELS_SHOWN if self._observer.custom else 1
        self._episodes = self._starts.template.repeated(self.num_envs)
        self._footprint = footprint_of(self._pristine, self._starts.template)
        self._results = results_table(self.num_envs)
        self._is_backward = False
        self._all, self._all_mask = np.arange(self.num_envs), np.ones(self.num_envs, np.bool_)
        self._hold = np.full((self.num_envs, len(self._task.axes) * len(self._symbol_ids)), math.nan)
        self._observers = [copy.deepcopy(self._observer) for _ in self._all if self._observer.custom]
        self._builder_feed = BuilderFeed(self._feed, self._starts, self._observer)
        self._built: dict[int, Any] = {}  # the latest observations from those
        settings = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        self._members = [_Member(settings, index) for index in range(self.num_envs) if self.reward_fn]
        markets = {market.symbol_id: market for market in self._pristine.markets}
        keyed_ids = self._symbol_ids if self._observer.is_keyed else []
        self._position_words = {i: markets[i].position.word_of("qty") for i in keyed_ids}
        self._generators: list[np.random.Generator] = []

        self._observer.reset()
        sample = self._observer.present(
            np.zeros(self._observer.width, np.float32), self._starts.template.trader
        )
        self.single_observation_space, self.single_action_space = space_like(sample), self._new_action_space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.action_space.seed(self.seed)

    @classmethod
    def from_venue_stack(cls, venue_stack: VenueStack, *, num_envs: int, **options: Any) -> Self:
        """Each env gets a copy of the stack. The options are FloxTradingEnv's, `threads` and `full_info`."""
        return cls(venue_stack, num_envs, **options)

    def as_sb3(self, *, full_info: bool = True) -> VecEnv:
        """Without `full_info`, only an env that ends gets an `info`, which saves a microsecond an env."""
        from tapewise.training.envs.sb3 import Sb3VecEnv

        return Sb3VecEnv(self, full_info)

    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        snapshot = self._reset_all(seed)
        return snapshot.observations, snapshot.batched_info(self._all_mask)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        stepped, rewards, ended, current = self._step_all(actions)
        info = current.batched_info(self._all_mask) if self.full_info else {}
        if current is not stepped:
            info |= final_info(stepped, ended)
        results = stepped.results
        return current.observations, rewards, results["terminated"].copy(), results["truncated"].copy(), info

    def _reset_all(self, seed: int | list[int] | None) -> Snapshot:
        if seed is not None or not self._generators:
            self._generators = generators_for(self, self.seed if seed is None else seed)
        return self._restart(self._all, np.empty((self.num_envs, self._observer.width), np.float32))

    def _step_all(self, actions: Any) -> tuple[Snapshot, NDArray[np.float64], NDArray[np.bool_], Snapshot]:
        """The envs after the step, the rewards, which envs ended, and the envs once those are reset."""
        count = self.num_envs
        numbers = (
            self._discrete.many(actions, count)
            if self._discrete
            else self._read_continuous(actions, (count,))
        )
        if not self._generators:
            self._reset_all(None)
        written = np.empty((count, self._observer.width), np.float32)
        stepped = self._advance(self._all, numbers, written)
        results = stepped.results
        rewards = results["reward"].copy()
        ended = (
            results["terminated"] | results["truncated"] if stepped.has_ended else np.zeros(count, np.bool_)
        )
        for index, member in enumerate(self._members):
            assert self.reward_fn is not None
            info, change = stepped.info(index), float(results["change"][index])
            rewards[index] = custom_reward(self.reward_fn, member, info, change, self.reject_penalty)
            member._last_total_pnl = info["realized_pnl"] + info["unrealized_pnl"]
        if stepped.was_clipped:
            warn_of_clipping(self._task)
        current = self._restart(np.flatnonzero(ended), written.copy()) if stepped.has_ended else stepped
        return stepped, rewards, ended, current

    def _restart(self, chosen: NDArray[np.int64], written: NDArray[np.float32]) -> Snapshot:
        kept = self._pristine.reports._row_at(0)  # the last and largest table, whose rows need no clearing
        self._venues.raw_rows()[chosen, :kept] = self._pristine.memory[:kept]
        episodes, template = self._episodes.raw_rows(), self._starts.template
        start_at, row_at, draw_at = map(template.word_of, ("start", "row", "draw"))
        draws = episodes.view(np.float64)[:, draw_at]
        for index in chosen.tolist():
            episodes[index], start, row, draws[index] = self._starts.draw(self._generators[index])
            if start:
                episodes[index, start_at], episodes[index, row_at] = start, row
            if self._observers:
                self._builder_feed.restart(self._observers[index], start)
            if self._members:
                self._members[index]._last_total_pnl = 0.0
        return self._advance(chosen, self._hold, written)

    def _advance(
        self, chosen: NDArray[np.int64], actions: NDArray[np.float64], written: NDArray[np.float32]
    ) -> Snapshot:
        events = self._feed.events
        watched = {i: self._episodes[i] for i in chosen.tolist()} if self._observers else {}
        seen = {index: max(episode.cursor, episode.start) for index, episode in watched.items()}
        has_ended, was_clipped = self._step_chosen(chosen, actions, written)
        for index, episode in watched.items():
            self._observers[index].dispatch(events[seen[index] : episode.cursor])
            self._built[index] = self._observers[index].present(written[index], episode.trader)
        results = self._results.raw_rows().view(RESULT_ROW).ravel()
        return Snapshot(self._present(written), results, self._positions(), has_ended, was_clipped)

    def _step_chosen(
        self, chosen: NDArray[np.int64], actions: NDArray[np.float64], written: NDArray[np.float32]
    ) -> Iterator[bool]:
        """Whether any episode ended, and whether any action was clipped."""
        # The caller keeps the last results, as its `info`.
        self._results = self._results.blank() if chosen is self._all else copy.deepcopy(self._results)
        # The envs that were stepped last are still in the processor's cache, so they go first.
        self._is_backward = not self._is_backward
        state = (
            self._venues,
            self._episodes,
            self._footprint,
            self._feed.events,
            self._shared,
            self._table.rows,
        )

        def step(part: NDArray[np.int64]) -> tuple[bool, bool]:
            part = part[::-1].copy() if self._is_backward else part
            return step_many(*state, part, actions, written, self._results)

        return map(any, zip(*in_threads(step, chosen, self.threads), strict=True))

    def _present(self, written: NDArray[np.float32]) -> Any:
        parts, built = self._observer.parts, list(self._built.values())
        if not self._observer.is_keyed:
            return np.stack(built) if built else written
        return {
            key: np.stack([own[key] for own in built]) if built else written[:, part]
            for key, part in parts.items()
        }

    def _positions(self) -> dict[int, NDArray[np.float64]]:
        return {i: self._venues.raw_rows()[:, word] / SCALE for i, word in self._position_words.items()}

    def _lean_venue(self, blueprint: Blueprint) -> Venue:
        """With no room for more orders than the trader can have, nor for fills that nobody reads."""
        profile = blueprint.profile
        orders = min(profile.max_working_orders, self._settings.orders_per_symbol * len(self._symbol_ids))
        profile = profile.model_copy(update={"max_working_orders": orders})
        return dataclasses.replace(blueprint, profile=profile, keeps_fills=False).build()
