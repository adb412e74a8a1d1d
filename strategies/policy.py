"""A trained model as a strategy."""

import copy
import math
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.action_decoder import ActionDecoder
from tapewise.strategies.actions import (
    DiscreteActions,
    continuous_action,
    keyed_action,
    symbols_given_nan,
    warn_of_clipping,
)
from tapewise.strategies.bundles.deciding import Decider, decide
from tapewise.strategies.engine.calls import act, observe
from tapewise.strategies.engine.state import Trader
from tapewise.strategies.env_layers import has_lost_vec_normalize, is_a, layers_of, training_layers
from tapewise.strategies.feature_names import Feature, features_of
from tapewise.strategies.formulas.memory import formula_memory, recall_formulas
from tapewise.strategies.formulas.running import RunningFormulas
from tapewise.strategies.going_live import RULES, track_recovered, within_venue_rules
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.market_memory import WHOLE, market_memory
from tapewise.strategies.models import Actor, is_storable
from tapewise.strategies.models import Model as Model
from tapewise.strategies.observation_builder import ObservationBuilder
from tapewise.strategies.observer import Observation, Observer, one_each
from tapewise.strategies.settings import (
    ActionSettings,
    Duration,
    ObservationSettings,
    PolicySettings,
    SymbolSettings,
)
from tapewise.strategies.strategy import Strategy
from tapewise.strategies.tasks.parent_order import Orders, check_order_for, check_size, progress_of
from tapewise.strategies.views import SymbolContext, Trade
from tapewise.venue.compiler.columns import load_columns
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import Request
from tapewise.venue.units import SCALE

# An env notes the size of its discrete actions on its action space, which a trained model keeps.
DISCRETE_QTY_ATTRIBUTE = "tapewise_qty"
_CHANGING_WRAPPERS = "ObservationWrapper", "ActionWrapper", "FrameStackObservation", "VecFrameStack"


class RLPolicy(Strategy):
    """It runs the compiled trader that the env runs, so it sees and sends the same."""

    _has_actions = True

    def __init__(
        self,
        model: Model,
        settings: PolicySettings,
        builders: Mapping[int, Any] | None = None,
        deterministic: bool = True,
        order: Orders | None = None,
    ) -> None:
        super().__init__(settings.symbol_ids)
        check_order_for(settings.task, order)
        self._order = order
        self._actor = Actor(model)
        self.model, self.deterministic = model, deterministic
        self._settings, self._task = settings, settings.task
        self._observer = Observer(settings, builders or {})
        self._discrete = DiscreteActions(settings.symbols[self.symbols[0]].action)
        self._check_observation_shape()
        self._compiled_model: Model | None = None
        self._nan_since: dict[int, float] = {}

    def on_trade(self, ctx: SymbolContext, trade: Trade) -> None:
        self._observer.on_trade(trade)
        if (host := self._hosted()).is_decision:
            self._decide(host)

    def on_book_update(self, ctx: SymbolContext) -> None:
        self._observer.on_book_update(ctx, self._hosted().trader)

    def progress(self) -> dict[str, Any] | None:
        """Of its parent order, if it has one: the keys of `tapewise execute --json`."""
        parents = self._hosted().trader.symbols[0].parent
        return progress_of(parents[0]) if len(parents) else None

    def get_state(self) -> dict[str, Any] | None:
        """What it has seen of the market, and its model's state.

        None if the model's state is not made of arrays.
        """
        if not is_storable(state := self._model_state()):
            return None
        trader = self._hosted().trader
        own = {
            "market": market_memory(trader) | formula_memory(trader),
            "builders": self._observer.get_state(),
        }
        return own if state is None else own | {"model": copy.deepcopy(state)}

    def set_state(self, state: dict[str, Any]) -> None:
        load_columns(self._hosted().trader, state["market"], WHOLE)
        recall_formulas(self._hosted().trader, state["market"])
        self._observer.set_state(state["builders"])
        self._set_model_state(copy.deepcopy(state.get("model")))

    def _model_state(self) -> Any:
        """None before the first decision, and for a model that has none."""
        if self.model is self._compiled_model:
            state = self._decider.state
            return state if len(state) and state[0] else None
        return self._current_actor().state

    def _set_model_state(self, state: Any) -> None:
        if self.model is self._compiled_model:
            self._decider.state[:] = 0 if state is None else state
        else:
            self._current_actor().reset()
            self._actor.state = state

    def _current_actor(self) -> Actor:
        if self._actor.model is not self.model:  # a user has put another in its place
            self._actor = Actor(self.model)
        return self._actor

    def _observe(self, trader: Trader) -> Observation:
        written = np.empty(self._observer.width, np.float32)
        observe(trader, written)
        return self._observer.present(written, trader)

    def _watch(self, trader: Trader) -> None:
        """While it may not trade, a model's memory still follows the market, or it would resume stale."""
        if (state := self._model_state()) is not None:
            actor = self._current_actor()
            actor.state = state
            actor.act(self._observe(trader), self.deterministic)
            self._set_model_state(actor.state)

    def _decide_on_book(self, host: StrategyHost) -> None:
        self._decide(host)

    def _decide(self, host: StrategyHost) -> None:
        if host.is_held:
            self._watch(host.trader)
            return
        trader, router = host.trader, host.router
        seen: Observation
        if self.model is self._compiled_model:
            action = numbers = self._action
            began, seen = perf_counter(), self._decider.observation
            count, was_clipped, has_nan = decide(trader, self._decider, action, router.next_order_id)
            took_s = perf_counter() - began
        else:
            seen, began = self._observe(trader), perf_counter()
            action = self._current_actor().act(seen, self.deterministic)
            took_s, numbers = perf_counter() - began, self._read(action)
            count, was_clipped = act(trader, numbers, router.next_order_id)
            has_nan = not math.isfinite(sum(numbers.tolist()))
        if has_nan or self._nan_since:
            self._note_nans(symbols_given_nan(action, numbers, self.symbols) if has_nan else ())
        if count:
            host.send_outbox(count)
        host.on_decision(seen, numbers, took_s, host)  # only now, so that watching delays no order
        if was_clipped:
            warn_of_clipping(self._task)

    def _note_nans(self, symbol_ids: Iterable[int]) -> None:
        now = time.monotonic()
        self._nan_since = {symbol_id: self._nan_since.get(symbol_id, now) for symbol_id in symbol_ids}
        self._nan_s = now - min(self._nan_since.values(), default=now)

    def _use_decider(self, decider: Decider | None) -> None:
        """In place of `predict`, for as long as `model` is this very one."""
        if decider:
            self._compiled_model, self._decider = self.model, decider
            self._action = np.empty(len(self._task.axes) * len(self.symbols))

    def _join_host(self, host: StrategyHost) -> None:
        super()._join_host(host)
        if self._settings.formulas():
            host.formulas = RunningFormulas(self._settings, host.trader)
        is_overridden = getattr(self.on_book_update, "__func__", None) is not RLPolicy.on_book_update
        host.wants_book_updates = is_overridden or self._observer.wants_book_updates
        if self._observer.custom or getattr(self.on_trade, "__func__", None) is not RLPolicy.on_trade:
            host.wants_every_trade = True
        else:
            host.decide = self._decide

    def _features(self, observation: Any) -> list[Feature]:
        return features_of(self._settings, self._observer, observation)

    def _warm_up_trades(self) -> int:
        return self._observer.warm_up_trades

    def _read(self, action: Any) -> NDArray[np.float64]:
        if not isinstance(action, np.ndarray):
            if isinstance(action, Mapping):
                return keyed_action(action, self._task, self.symbols)
            action = np.asarray(action, object)
        if action.size == 1 and not (self._observer.is_keyed or self._task.table):
            return self._discrete.one(action.item())
        return continuous_action(action, self._task, len(self.symbols))

    def _fit_to_venue(self, listed: Sequence[Instrument]) -> Sequence[Instrument]:
        self._settings = within_venue_rules(self._settings, listed)
        pairs = zip(self._settings.instruments(), listed, strict=True)
        return [replace(own, name=venues.name, exchange=venues.exchange) for own, venues in pairs]

    def _adopt_order(self, order: Request) -> bool:
        return track_recovered(self._hosted().trader, order)

    def _new_trader(self, instruments: Sequence[Instrument]) -> Trader:
        for own, listed in zip(self._settings.instruments(), instruments, strict=True):
            for rule in RULES:
                trained, stated = getattr(own, rule) or None, getattr(listed, rule) or None
                if trained != stated:
                    warnings.warn(
                        f"{listed.name} has {rule} {stated} in the registry but {trained} in the policy, "
                        "so fills can differ from training: give both the same",
                        RuntimeWarning,
                        stacklevel=4,
                    )
        trader = self._settings.new_trader()
        if self._order:
            self._order._write(trader.symbols[0])
            check_size("the quantity", trader.symbols[0].parent[0].qty / SCALE, instruments[0])
        self._set_model_state(None)
        self._observer.reset()
        self._observer.stand_in_for_default_builders(trader)
        return trader

    def _check_observation_shape(self) -> None:
        expected = getattr(getattr(self.model, "observation_space", None), "shape", None)
        observer = self._observer
        if expected and not (observer.custom or observer.is_keyed) and tuple(expected) != (observer.width,):
            raise InputError(
                f"the model takes observations of shape {tuple(expected)}, but the builder gives "
                f"({observer.width},): copy the env's settings, or use policy_from_env"
            )


def make_rl_policy(
    model: Model,
    symbol_id: SupportsIndex | Iterable[SupportsIndex],
    *,
    observation_builder: Any,
    action_decoder: ActionDecoder | Mapping[int, ActionDecoder],
    deterministic: bool = True,
    decide_every: int | None = None,
    decision_interval: Duration | None = None,
) -> RLPolicy:
    """For an env made with `tapes=`, give a list of ids. Builder and decoder may then be dicts by id."""
    _check_unwrapped(model)
    symbol_ids = sorted(Strategy(symbol_id).symbols)
    builders = one_each(observation_builder, symbol_ids, "observation_builder")
    decoders = one_each(action_decoder, symbol_ids, "action_decoder")
    symbols = {}
    for i in symbol_ids:
        action = _action_settings(decoders[i], model)
        symbols[i] = SymbolSettings(observation=_observation_settings(builders[i], action), action=action)
    settings = PolicySettings.checked(
        symbols, isinstance(symbol_id, Iterable), decide_every, decision_interval
    )
    if (formulas := settings.formulas()) and formulas.reads_funding:
        warnings.warn(
            "with no env, formulas assume funding of 0.01% every 8 hours until the first settlement. "
            "If training's venue had another, use policy_from_env",
            RuntimeWarning,
            stacklevel=2,
        )
    return RLPolicy(model, settings, builders, deterministic)


def policy_with_settings_of(env: Any, model: Model, deterministic: bool = True) -> RLPolicy:
    """The model must take the observations of the env itself, whatever wrappers are around it."""
    settings, builders = policy_parts_of(env)
    return RLPolicy(model, settings, copy.deepcopy(builders), deterministic)


def settings_of(strategy: Strategy) -> PolicySettings | None:
    """None unless it is a policy on trades."""
    return strategy._settings if isinstance(strategy, RLPolicy) else None


def policy_parts_of(env: Any) -> tuple[PolicySettings, Mapping[int, Any]]:
    export = getattr(layers_of(env)[-1], "_policy_parts", None)
    if export is None:
        raise InputError(f"env must be a FloxTradingEnv or a FloxVectorEnv, not {type(env).__name__}")
    settings, builders = export()
    return settings, builders


def _check_unwrapped(model: Model) -> None:
    """With no env, there is nothing to carry a wrapper over from."""
    for layer in training_layers(model):
        if is_a(layer, *_CHANGING_WRAPPERS) or (is_a(layer, "VecNormalize") and layer.norm_obs):
            raise InputError(
                f"the model was trained behind {type(layer).__name__}, which make_rl_policy would leave "
                "out: use policy_from_env(model, model.get_env())"
            )
    if has_lost_vec_normalize(model):
        warnings.warn(
            "the model was trained behind a VecNormalize. If that normalised observations, it trades "
            "differently without it: use policy_from_env(model, env, normalisation=the_saved_file)",
            RuntimeWarning,
            stacklevel=3,
        )


def _action_settings(decoder: Any, model: Model) -> ActionSettings:
    if getattr(type(decoder), "decode", None) is not ActionDecoder.decode:
        raise InputError(
            "action_decoder must be an ActionDecoder that keeps decode() as it is, since the env does. "
            "To change actions, wrap the model"
        )
    trained_qty = getattr(getattr(model, "action_space", None), DISCRETE_QTY_ATTRIBUTE, None)
    return ActionSettings.checked(**dict(decoder._settings) | {"qty": decoder.qty or trained_qty})


def _observation_settings(builder: Any, action: ActionSettings) -> ObservationSettings:
    if isinstance(builder, ObservationBuilder):
        return builder._settings
    return ObservationSettings.checked(
        tick_size=action.tick_size, n_open_slots=getattr(builder, "n_open_slots", 0)
    )
