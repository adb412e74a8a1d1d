"""What an env is made of, whether it runs one episode at a time or many."""

from __future__ import annotations

import dataclasses
import difflib
import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tapewise.replay.arrays import in_batches
from tapewise.replay.tape import Tape, TapeLike
from tapewise.strategies.actions import DiscreteActions, continuous_action, keyed_action
from tapewise.strategies.engine.parent import DECISIONS_TO_FINISH
from tapewise.strategies.formulas.table import FormulaTable
from tapewise.strategies.observer import Observation, Observer
from tapewise.strategies.policy import DISCRETE_QTY_ATTRIBUTE
from tapewise.strategies.settings import PolicySettings, SymbolSettings
from tapewise.strategies.stop_loss import write_stop_loss
from tapewise.strategies.tasks.fitting import with_fits
from tapewise.training.envs.events import EnvEvents, joined_tape, opened
from tapewise.training.envs.formulas import Tables
from tapewise.training.envs.options import EnvOptions, warn_of_coarse_ticks
from tapewise.training.envs.starts import Span, Starts, new_episode
from tapewise.training.envs.tasks import check_possible, refuse_idle_options
from tapewise.venue.blueprint import Blueprint
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events
from tapewise.venue.instruments import in_whole_shares
from tapewise.venue.messages import BUY, MAX_SYMBOL_ID, SELL
from tapewise.venue.simulator import Simulator
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SCALE, whole_number


class EnvSetup(EnvOptions):
    def __init__(
        self,
        stack: VenueStack | None,
        tape: TapeLike | None,
        tapes: Mapping[int, TapeLike] | None,
        options: Mapping[str, Any],
    ) -> None:
        _check_names(options)
        EnvOptions.__init__(self, **options)
        if not isinstance(stack, VenueStack | None):
            raise InputError(f"the stack must be a VenueStack, not {type(stack).__name__}")
        sources = opened(_sources(tape, tapes, self.symbol_id))
        self._settings, self._builders = self._settle(
            list(sources),
            stack.profile if stack else None,
            tapes is not None,
            sources[min(sources)].candle_ns,
        )
        refuse_idle_options(self._settings.task, options)
        self._feed, self._table = self._open(sources)
        if stack:
            self._fit_task(stack)
        self._task = self._settings.task
        self._observer = Observer(self._settings, self._builders)
        self._symbol_ids = self._settings.symbol_ids
        first = self._settings.symbols[self._symbol_ids[0]].action
        self._discrete = DiscreteActions(first) if self.action_mode == "discrete" else None
        self._has_keyed_actions = self._settings.is_keyed and not self.flatten_actions
        wallet = stack._simulator.blueprint.equity if stack else 0.0
        template = new_episode(self._feed, self._table, self._settings, self.episode_steps)
        template.trader.wallet = template.trader.opening_wallet = wallet
        template.reject_penalty, template.reduces_variance = self.reject_penalty, self.reduce_variance
        is_spot = bool(stack and stack.profile.market == "spot")
        for symbol in template.trader.symbols:
            symbol.rules.is_spot = is_spot
        for stop, rules in zip(template.stops, self._settings.instruments(), strict=False):
            write_stop_loss(
                stop,
                self.stop_loss_pct,
                in_whole_shares(rules, bool(stack and stack.profile.holds_shares)),
                is_spot,
            )
        if self.side:
            template.trader.symbols[0].parent[0].side = BUY if self.side.lower() == "buy" else SELL
        whole = Span(0, template, self._feed.events, self._table, 0, self._steps_to_follow)
        self._starts = Starts(self._feed.events, self._settings, [whole], getattr(self, "num_envs", 1))
        if stack:
            warn_of_coarse_ticks(self._settings, self._feed)

    @cached_property
    def trades(self) -> list[tuple[int, float, float, int]]:
        """The env's trades as `(ts_ns, price, qty, side)`."""
        rows = self._feed.events[self._feed.trade_places()][["ts_ns", "price", "qty", "side"]].tolist()
        return [(ts_ns, price / SCALE, qty / SCALE, side) for ts_ns, price, qty, side in rows]

    @property
    def _steps_to_follow(self) -> int | None:
        """A random start, and the time that its task needs. None if every episode is the whole tape."""
        return DECISIONS_TO_FINISH if self._task.duration_ns else self.episode_steps

    def _fit_task(self, stack: VenueStack) -> None:
        check_possible(self._settings, self._feed, stack)
        if self._settings.task.needs_fit:
            fees = {
                i: stack.profile.maker_rate * price / SCALE for i, price in self._feed.first_prices.items()
            }
            self._settings = with_fits(self._settings, self._batches(), fees)
        self.inventory_penalty = getattr(self._settings.task, "inventory_penalty", None)
        if self._settings.decide_on == "any" and not self._feed.has_book:
            message = "the tape has no order book, so only trades prompt decisions"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _open(self, sources: Mapping[int, TapeLike]) -> tuple[EnvEvents, FormulaTable]:
        feed = self._feed_of(tape := joined_tape(sources), tape.events)
        return feed, Tables(self._settings, feed, self.history).table_of(feed.events, feed.end)

    def _feed_of(self, tape: Tape, events: Events) -> EnvEvents:
        return EnvEvents.of(tape, self._settings.symbol_ids, events, self._settings.is_universe)

    def _batches(self) -> Iterator[Events]:
        return in_batches(self._feed.events)

    def _prepare(self, simulator: Simulator) -> Blueprint:
        simulator.list_instruments(self._settings.instruments())
        simulator.adopt_funding(self._feed.funding)
        blueprint = simulator.blueprint
        profile = (
            blueprint.profile.model_copy(update={"always_maker": True})
            if self.is_maker
            else blueprint.profile
        )
        simulator.revise(profile=profile, has_book=blueprint.has_book or self._feed.has_book)
        return simulator.blueprint

    def _policy_parts(self) -> tuple[PolicySettings, Mapping[int, Any]]:
        return self._settings, self._builders

    def _read_continuous(self, action: Any, batch: tuple[int, ...] = ()) -> NDArray[np.float64]:
        if self._has_keyed_actions:
            return keyed_action(action, self._task, self._symbol_ids, batch)
        return continuous_action(action, self._task, len(self._symbol_ids), batch)

    def _new_action_space(self) -> spaces.Space[Any]:
        if self._discrete:
            space: spaces.Space[Any] = spaces.Discrete(3)
            setattr(space, DISCRETE_QTY_ATTRIBUTE, self.qty)
            return space
        rules = {str(i): self._settings.symbols[i] for i in self._symbol_ids}
        if self._has_keyed_actions:
            return spaces.Dict({key: action_box([rule]) for key, rule in rules.items()})
        return action_box(list(rules.values()))


def action_box(symbols: list[SymbolSettings]) -> spaces.Box:
    bounds = [own.task.bounds(own.action.max_price_offset_ticks) for own in symbols]
    low, high = np.array(bounds, np.float32).reshape(-1, 2).T
    return spaces.Box(low, high)


def space_like(observation: Observation) -> spaces.Space[Any]:
    if isinstance(observation, Mapping):
        return spaces.Dict({key: space_like(part) for key, part in observation.items()})
    largest = float(np.finfo(np.float32).max)  # Gymnasium's checker objects to infinite bounds
    return spaces.Box(-largest, largest, np.shape(observation), np.float32)


def _sources(
    tape: TapeLike | None, tapes: Mapping[int, TapeLike] | None, symbol_id: int
) -> dict[int, TapeLike]:
    if tape is not None and tapes is None:
        tapes = {symbol_id: tape}
    elif tape is not None or not isinstance(tapes, Mapping) or not tapes:
        raise InputError("give either tape=, or tapes= as a dict of tapes by symbol id")
    ids = (int(key) if isinstance(key, str) and key.isdecimal() else key for key in tapes)
    return {
        whole_number(i, "a symbol id", 0, MAX_SYMBOL_ID): t for i, t in zip(ids, tapes.values(), strict=True)
    }


def _check_names(options: Mapping[str, Any]) -> None:
    known = [field.name for field in dataclasses.fields(EnvOptions)]
    for name in options.keys() - known:
        near = difflib.get_close_matches(name, known, n=1)
        raise InputError(f"unknown env option '{name}'" + (f" (did you mean '{near[0]}'?)" if near else ""))
