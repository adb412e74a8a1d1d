"""Finds all that lies between a model and the bare env, and proves by a trial that a policy can repeat it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tapewise.strategies.env_layers import is_a, is_sb3, layers_of, training_layers
from tapewise.strategies.models import Actor, keywords_of
from tapewise.training.doubts import doubts
from tapewise.training.env_copies import OUR_ENVS, copy_of, is_recorder, keeping_random_state
from tapewise.training.normalising import with_normalisation
from tapewise.training.trial import Chooser, NotCarried, Trial, play_trial, refusal, unrepeatable
from tapewise.training.wrappers import (
    Normalisation,
    Step,
    Transform,
    action_step,
    each_array,
    first_of,
    flat,
    flat_box,
    has_step,
    is_batched,
    normalises,
    observation_step,
    reads_env,
    shaped_like,
    spaces_of,
    through,
    zeros_of,
)
from tapewise.venue.errors import InputError


@dataclass
class Carried:
    observation_steps: list[Step]  # from the bare env to the model
    action_steps: list[Transform]  # and back
    action_space: spaces.Space[Any]  # of the outermost wrapper
    trial: Trial


def bare_env(env: Any) -> Any:
    bare = layers_of(env)[-1] if hasattr(type(env), "step") else env  # a model has an env in it too
    if not isinstance(bare, OUR_ENVS):
        raise InputError(
            f"env must be a FloxTradingEnv or a FloxVectorEnv, or a stock env, not {type(bare).__name__}"
            + (": make one like it in a DummyVecEnv" if hasattr(bare, "num_envs") else "")
        )
    return bare


def carry(
    model: Any, env: Any, normalisation: Any = None, choose: Chooser | None = None, unit_actions: bool = False
) -> Carried:
    """Only a Stable-Baselines3 model is asked for actions, or `choose`: another may be stateful or random."""
    if is_sb3(model):
        _check_masks(model, env)
        choose = _chooser_for(model)
    played = env if normalisation is not None else _as_trained(model, env)
    if normalisation is None and played is env and not any(map(normalises, layers_of(env))):
        normalisation = next(filter(normalises, training_layers(model)), None)
    given, left_out = {type(layer) for layer in layers_of(env)}, list[type]()
    while True:
        try:
            with keeping_random_state(), _keeping_mode(model):
                carried = _try(model, played, left_out, normalisation, choose, unit_actions)
            break
        except NotCarried as error:
            if error.kind in given:
                raise
            _warn(
                f"the model was trained behind {error.kind.__name__}, which {error.fault}. It trades without"
            )
            if issubclass(error.kind, OUR_ENVS) or error.kind in left_out:
                played = env
            left_out.append(error.kind)
    if is_sb3(model):
        found = doubts(model, played, carried.observation_steps, carried.trial, normalisation is not None)
        if doubt := next(found, None):
            _warn(doubt)
    return carried


def _try(
    model: Any, env: Any, left_out: list[type], normalisation: Any, choose: Chooser | None, unit_actions: bool
) -> Carried:
    originals = layers_of(env)
    for layer in originals:
        if type(layer) not in left_out and has_step(layer) and reads_env(layer, originals):
            advice = "Let it read only its argument and constants, or use an observation_builder"
            raise refusal(type(layer), "has a function that reads the env", advice)
    played = copy_of(env, left_out)
    wrappers = layers_of(copy_of(env, left_out))[:-1] if any(map(has_step, originals)) else []
    bare = layers_of(played)[-1]
    sample = next(kind for kind in OUR_ENVS if isinstance(bare, kind)).reset(bare, seed=0)[0]
    sample = first_of(sample) if is_batched(bare) else sample
    steps, seen = _observation_steps(wrappers, sample)
    if normalisation is not None:
        steps = with_normalisation(steps, normalisation, sample)
    if is_sb3(model) and isinstance(seen, dict) and isinstance(model.observation_space, spaces.Box):
        steps.append(Transform("flattening", flat))
    to_env = _action_range(model, spaces_of(played)[1], unit_actions)
    if misfit := _misfit(model, through(steps, sample)[0]):
        play_trial(played, wrappers, steps, None, [])  # it names the wrapper, if one is the cause
        raise InputError(misfit)
    trial = play_trial(played, wrappers, steps, choose, to_env)
    return Carried(steps, [*to_env, *filter(None, map(action_step, wrappers))], spaces_of(played)[1], trial)


def _observation_steps(wrappers: list[Any], sample: Any) -> tuple[list[Step], Any]:
    """And what they make of the sample."""
    steps = []
    for wrapper in reversed(wrappers):
        if step := observation_step(wrapper, sample):
            steps.append(step)
            try:
                sample = step.apply(sample)[0]
            except (AttributeError, LookupError, TypeError) as error:  # it needs a running episode
                raise unrepeatable(type(wrapper)) from error
    return steps, sample


def _as_trained(model: Any, env: Any) -> Any:
    """The model's own env, if that is `env` in more wrappers. Else `env`."""
    own, given = training_layers(model), layers_of(env)
    if not (own and isinstance(own[-1], OUR_ENVS) and spaces_of(own[-1]) == spaces_of(given[-1])):
        return env
    kinds, own_kinds = ({type(layer) for layer in layers if has_step(layer)} for layers in (given, own))
    if kinds - own_kinds:
        extra, lacking = (
            ", ".join(sorted(k.__name__ for k in each)) for each in (kinds - own_kinds, own_kinds - kinds)
        )
        if lacking:
            raise InputError(
                f"the env has {extra}, but the model was trained behind {lacking}: give model.get_env()"
            )
        if model.num_timesteps and model._last_obs is not None:
            _warn(f"the model was not trained behind {extra}: to trade as trained, give model.get_env()")
        return env
    if own_kinds == kinds and _statistics_differ(own, given):
        _warn(
            "the env's running statistics are not those that the model was trained with, so it keeps its own"
        )
        return own[0]
    plain = {type(layer) for layer in given}
    is_more = any(type(layer) not in plain and not _only_batches(layer) for layer in own)
    return own[0] if is_more or own_kinds != kinds else env


def _only_batches(layer: Any) -> bool:
    return is_recorder(layer) or type(layer) in OUR_ENVS or is_a(layer, "DummyVecEnv", "Sb3VecEnv")


def _statistics_differ(own: list[Any], given: list[Any]) -> bool:
    def of(layers: list[Any]) -> Iterator[Normalisation]:
        for layer in filter(normalises, layers):
            step = observation_step(layer, zeros_of(spaces_of(layer)[0]))
            if isinstance(step, Transform) and step.normalisation:
                yield step.normalisation

    return any(
        one.mean.shape != other.mean.shape
        or (np.abs(one.mean - other.mean) * one.scale > 0.1).any()
        or not np.allclose(one.scale, other.scale, rtol=0.1, atol=0)
        for one, other in zip(of(own), of(given), strict=False)
    )


def _chooser_for(model: Any) -> Chooser:
    actor = Actor(model)

    def choose(observation: Any, is_start: bool) -> Any:
        if is_start:
            actor.reset()
        return actor.act(observation)

    return choose


@contextmanager
def _keeping_mode(model: Any) -> Iterator[None]:
    """Stable-Baselines3's `predict` takes a policy out of training mode."""
    was_training = is_sb3(model) and model.policy.training
    try:
        yield
    finally:
        if was_training:
            model.policy.set_training_mode(True)


def _check_masks(model: Any, env: Any) -> None:
    layers = [*layers_of(env), *training_layers(model)]
    if "action_masks" in keywords_of(model)[0] and any("action_masks" in dir(layer) for layer in layers):
        raise InputError(
            "the model was trained with action masks, which only the env can work out: "
            "give policy_from_env a model of your own whose predict makes them from the observation"
        )


def _misfit(model: Any, sample: Any) -> str | None:
    space = getattr(model, "observation_space", None)
    if not isinstance(space, spaces.Box | spaces.Dict):
        return None
    takes, gets = each_array(np.shape, zeros_of(space)), each_array(np.shape, sample)
    if takes == gets or (not is_sb3(model) and isinstance(gets, dict)):
        return None
    frames, rest = divmod(spaces.flatdim(space), flat(sample).size)
    cause = "give the env with the settings and the wrappers of training"
    if frames > 1 and not rest:
        stack = "FrameStackObservation" if len(space.shape or ()) > 1 else "VecFrameStack"
        cause = f"if it was trained on {frames} stacked frames, give the env inside {stack}(env, {frames})"
    return f"the model takes observations of shape {takes}, but the env gives {gets}: {cause}"


def _action_range(model: Any, space: spaces.Space[Any], unit_actions: bool) -> list[Transform]:
    """The steps from the model's actions to this space."""
    own = model.action_space if is_sb3(model) else None
    if isinstance(space, spaces.Dict):
        if own is None and hasattr(model, "predict"):
            return []
        keying = Transform("keying", partial(shaped_like, zeros_of(space)))
        return [*_action_range(model, flat_box(space), unit_actions), keying]
    if own is not None and (type(own), own.shape, getattr(own, "n", 0)) != (
        type(space),
        space.shape,
        getattr(space, "n", 0),
    ):
        raise InputError(
            f"the model's actions are {own}, but the env takes {space}: "
            "give the env with the action_mode and the action wrappers of training"
        )
    if not isinstance(space, spaces.Box):
        return []
    if unit_actions and not (own is not None and model.policy.squash_output):
        own = spaces.Box(-1.0, 1.0, space.shape)
    if own is None or own == space:
        return []
    if not (own.is_bounded() and space.is_bounded()):
        return [Transform("clipping", partial(np.clip, a_min=space.low, a_max=space.high))]
    if (own.low != -1).any() or (own.high != 1).any():
        _warn(
            f"the model's actions run from {own.low} to {own.high}, and are stretched to the env's "
            f"{space.low} to {space.high}: give the env with the settings and the wrappers of training"
        )
    return [Transform("rescaling", partial(_rescaled, own, space))]


def _rescaled(own: spaces.Box, box: spaces.Box, action: Any) -> NDArray[np.float64]:
    lowest, highest, low, high = (each.astype(np.float64) for each in (own.low, own.high, box.low, box.high))
    gain = np.divide(high - low, highest - lowest, out=np.zeros_like(low), where=highest > lowest)
    rescaled: NDArray[np.float64] = (low + (np.asarray(action, np.float64) - lowest) * gain).clip(low, high)
    return rescaled


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=4)
