"""From any env of ours, and a model trained on it, to a strategy."""

from typing import Any

import numpy as np

from tapewise.strategies.bars.manifest import NO_STATE_ON_BARS, training_tape_of
from tapewise.strategies.bars.policy import BarPolicy
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.env_layers import is_sb3
from tapewise.strategies.models import Model, check_model
from tapewise.strategies.policy import RLPolicy, policy_parts_of, policy_with_settings_of
from tapewise.training.carrying import bare_env, carry
from tapewise.training.env_copies import OUR_ENVS
from tapewise.training.stocks.setup import StockSetup
from tapewise.training.wrappers import FrameStack, WrappedModel
from tapewise.venue.errors import InputError


def policy_from_env(
    model: Model, env: Any, *, deterministic: bool = True, normalisation: Any = None
) -> RLPolicy | BarPolicy:
    """With every setting and wrapper of the env, single or batched, so that none can be forgotten.

    `normalisation` is as for `make_bundle`.
    """
    if not isinstance(deterministic, int | np.bool_):
        raise InputError(f"deterministic must be True or False, not {type(deterministic).__name__}")
    bare = bare_env(env)
    if not isinstance(bare, StockSetup):
        policy_parts_of(bare)  # it refuses an `_observation` of the user's, with better advice than a trial
        policy = policy_with_settings_of(bare, for_bare_env(model, env, normalisation), deterministic)
        policy._trained_ns = bare._feed.span_ns
        return policy
    model, names = for_bare_env(model, env, normalisation), dict(enumerate(bare.tickers, 1))
    on_bars, seen = (
        BarPolicy(model, bare._settings, names, bare._costs, deterministic),
        training_tape_of(bare._bars),
    )
    on_bars._trained_ns = seen.first_ts_ns, seen.last_ts_ns
    return on_bars


def for_bare_env(model: Model, env: Any, normalisation: Any = None) -> Model:
    """One that does in the bare env what this one does inside the wrappers."""
    check_model(model)
    if isinstance(model, Bundle):
        if normalisation is not None:
            raise InputError("a bundle holds its own normalisation: leave out normalisation=")
        return model
    if type(env) in OUR_ENVS and normalisation is None and not is_sb3(model):
        return model
    carried = carry(model, env, normalisation)
    steps = carried.observation_steps, carried.action_steps
    has_state = any(isinstance(step, FrameStack) for step in steps[0]) or (
        is_sb3(model) and hasattr(model.policy, "lstm_actor")  # type: ignore[attr-defined]
    )
    if has_state and isinstance(bare_env(env), StockSetup):
        raise InputError(NO_STATE_ON_BARS)
    return WrappedModel(model, *steps) if any(steps) else model
