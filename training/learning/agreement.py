"""Holds a bundle to the model that it was made from."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.env_layers import is_sb3
from tapewise.training.carrying import Carried
from tapewise.training.wrappers import flat, flat_box, through
from tapewise.venue.errors import InputError

_TOLERANCE = 2e-4
_LAST_BITS = 2.0**-22
_SB3_CAUSE = (
    "Its predict() or its policy probably has code of its own, which a bundle cannot hold. "
    "Bundle a torch module that does it all, or trade it with policy_from_env"
)
_MODULE_CAUSE = (
    "The module probably keeps a state in itself, or draws random numbers. Write it as "
    "`action, state = module(x, state)`, where a state of None stands for zeros"
)


def check_agreement(bundle: Bundle, model: Any, carried: Carried, space: spaces.Space[Any]) -> None:
    """On the trial's observations. `space` is of the bare env's actions."""
    trial = carried.trial
    if not trial.actions:
        return  # an ONNX file is run as it is
    wanted = np.array([flat(through(carried.action_steps, action)[0]) for action in trial.actions])
    observations = np.array([flat(observation) for observation in trial.observations])
    outputs = _outputs(bundle, observations, trial.starts)
    # Sums in another order round differently, and a network magnifies that as it does its inputs' last bits.
    jitter = 1 + _LAST_BITS * np.random.default_rng(0).choice([-1, 1], observations.shape)
    noise = np.nan_to_num(np.abs(_outputs(bundle, observations * jitter, trial.starts) - outputs)).max(axis=0)
    if isinstance(space, spaces.Box | spaces.Dict):
        box = flat_box(space)
        wanted, given = wanted.clip(box.low, box.high), outputs
        allowed = 8 * noise + _TOLERANCE * (box.high - box.low + 1)
        is_same = np.isclose(given, wanted, rtol=0, atol=allowed, equal_nan=True)
    else:
        scores = outputs.reshape(*wanted.shape, -1)
        chosen, given = (
            np.take_along_axis(scores, wanted[..., np.newaxis], axis=2)[..., 0],
            scores.argmax(axis=2),
        )
        is_same = (given == wanted) | (scores.max(axis=2) - chosen <= 8 * noise.max() + 1e-5 * np.abs(chosen))
    if len(steps := np.flatnonzero(~is_same.all(axis=1))):
        raise InputError(
            f"the bundle would act differently from the model at {len(steps)} of {len(wanted)} steps, "
            f"first at step {steps[0]}: {given[steps[0]].round(4)} for {wanted[steps[0]].round(4)}. "
            + (_SB3_CAUSE if is_sb3(model) else _MODULE_CAUSE)
        )


def _outputs(bundle: Bundle, observations: NDArray[Any], starts: list[bool]) -> NDArray[np.float64]:
    return np.concatenate(
        [bundle._outputs(run) for run in np.split(observations, np.flatnonzero(starts)[1:])]
    )
