"""Plays a copy of the user's env, and holds each wrapper to the step that stands for it."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, pairwise, repeat
from typing import Any

import numpy as np

from tapewise.strategies.env_layers import envs_in, is_a
from tapewise.training.env_copies import Tap, tapped_layers
from tapewise.training.wrappers import (
    FrameStack,
    Step,
    Transform,
    action_step,
    batch_of,
    flat,
    is_batched,
    observation_step,
    spaces_of,
    through,
)
from tapewise.venue.errors import InputError

STEPS = 192
# The model and chance take turns, so that even a model that never trades meets positions and orders.
_TURN = 32

# From an observation, and whether an episode starts with it, to an action.
Chooser = Callable[[Any, bool], Any]


class NotCarried(InputError):
    kind: type
    fault: str


def refusal(kind: type, fault: str, advice: str) -> NotCarried:
    error = NotCarried(
        f"{kind.__name__} {fault}, so the model would trade differently. {advice}. "
        "If it is meant for training alone, give the env without it"
    )
    error.kind, error.fault = kind, fault
    return error


def unrepeatable(kind: type, of_actions: bool = False) -> NotCarried:
    what, base = ("actions", "ActionWrapper") if of_actions else ("observations", "ObservationWrapper")
    advice = f"Make it a gymnasium.{base} that reads only its argument and keeps no state"
    fault = f"changes {what} in a way that a policy cannot repeat"
    return refusal(kind, fault, advice + ("" if of_actions else ", or an observation_builder"))


@dataclass
class Trial:
    """One item a decision."""

    observations: list[Any] = field(default_factory=list)  # of the bare env
    starts: list[bool] = field(default_factory=list)
    inputs: list[Any] = field(default_factory=list)  # what the model saw
    actions: list[Any] = field(default_factory=list)  # what it chose, if it was asked


def play_trial(
    env: Any, wrappers: list[Any], steps: list[Step], choose: Chooser | None, to_env: list[Transform]
) -> Trial:
    """`env` is a copy, and `wrappers` are those of another copy, which will trade, from the outside in.

    `steps` lead from the bare env to the model, and `to_env` from the model to `env`.
    """
    trial, chance, rng = Trial(), copy.deepcopy(spaces_of(env)[1]), np.random.default_rng(0)
    chance.seed(0)
    with warnings.catch_warnings(action="ignore"):
        tapped = tapped_layers(env)
        pairs = zip(list(pairwise(tapped))[::-1], chain(wrappers, repeat(None)), strict=False)
        checks = [_Check(layer, twin, inner, outer) for ((_, inner), (layer, outer)), twin in pairs][::-1]
        bare, is_start, drawn = tapped[0][1], True, chance.sample()
        frames: list[Any] | None = None
        for index in range(STEPS):
            if is_start:
                env.reset()
            for check in checks:
                check.observation(is_start)
            seen, frames = through(steps, bare.observation, None if is_start else frames)
            trial.observations.append(bare.observation)
            trial.starts.append(is_start)
            trial.inputs.append(seen)
            action = drawn = chance.sample() if rng.random() < 0.4 else drawn
            if choose:
                trial.actions.append(chosen := choose(copy.deepcopy(seen), is_start))
                if index // _TURN % 2 == 0 and np.isfinite(flat(chosen)).all():
                    action = through(to_env, chosen)[0]
            for _, tap in tapped:
                tap.actions.clear()
            is_start = _step(env, copy.deepcopy(action))
            for check in checks[::-1]:
                check.action(has_ended=is_start)
        for check in checks:
            check.repeat()
    return trial


def _step(env: Any, action: Any) -> bool:
    """Return whether the first env's episode has ended."""
    result = env.step(batch_of(action, env.num_envs) if is_batched(env) else action)
    return any(np.ravel(flags)[0] for flags in (result[2:3] if is_a(env, "VecEnv") else result[2:4]))


class _Check:
    """Holds a layer to the step of its twin. One with no step must change nothing."""

    def __init__(self, layer: Any, twin: Any, inner: Tap, outer: Tap) -> None:
        self._twin, self._inner, self._outer = twin, inner, outer
        self._kind = type(layer) if envs_in(layer) else type(layer).__bases__[0]  # a tapped subclass
        self._frames: Any = None
        self._cases: list[tuple[Step | None, Any, Any, bool]] = []

    def observation(self, is_start: bool) -> None:
        given, shown = self._inner.observation, self._outer.observation
        if given is None:
            advice = "Call that env's reset() and step(), by super() in a subclass"
            raise refusal(self._kind, "goes round the env inside it", advice)
        step = observation_step(self._twin, given)
        if isinstance(step, FrameStack):
            given, self._frames = step.apply(given, None if is_start else self._frames)
            step = None
        self._cases.append((step, given, shown, False))
        self._expect(*self._cases[-1])

    def action(self, has_ended: bool) -> None:
        action, sent = self._outer.actions[0], self._inner.actions
        if len(sent) != 1 and not has_ended:
            advice = "Use the env's decide_every or decision_interval instead"
            raise refusal(self._kind, f"takes {len(sent)} steps of the env for one action", advice)
        if sent:
            self._cases.append((action_step(self._twin), action, sent[0], True))
            self._expect(*self._cases[-1])

    def repeat(self) -> None:
        """Backwards, which shows up a step that remembers."""
        for case in self._cases[::-1]:
            if case[0]:
                self._expect(*case)

    def _expect(self, step: Step | None, given: Any, result: Any, is_action: bool) -> None:
        try:
            is_same = _is_same(step.apply(given)[0] if step else given, result)
        except (AttributeError, LookupError, TypeError) as error:  # it needs a running episode
            raise unrepeatable(self._kind, is_action) from error
        if not is_same:
            raise unrepeatable(self._kind, is_action)


def _is_same(one: Any, other: Any) -> bool:
    """But for a vector env's rounding to its space's float32."""
    if isinstance(one, dict) or isinstance(other, dict):
        is_alike = isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys()
        return is_alike and all(_is_same(one[key], other[key]) for key in one)
    one, other = np.asarray(one, np.float32), np.asarray(other, np.float32)
    return one.size == other.size and np.array_equal(one.ravel(), other.ravel(), equal_nan=True)
