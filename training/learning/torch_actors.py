"""A user's torch model in one form: from a flat observation and a state to an action and the next state."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import nn
from torch.overrides import TorchFunctionMode

from tapewise.training.wrappers import each_array, flat, shaped_like
from tapewise.venue.errors import InputError

_FUNCTIONS = {"tanh": nn.Tanh, "relu": nn.ReLU}
# What a module may do between two layers, and still be a chain of them.
_HARMLESS = {"view", "reshape", "squeeze", "unsqueeze", "flatten", "contiguous", "__getitem__", "detach"}
_HARMLESS |= {"__get__", "size", "dim", "__len__", "zeros", "new_zeros"}


class TorchActor(nn.Module):
    width: int

    def chain(self) -> list[nn.Module]:
        """Modules that do what it does, if each is given the result of the one before."""
        raise NotImplementedError

    def input_order(self) -> NDArray[np.intp] | None:
        """Where each of the chain's inputs is in the flat observation, if not in its own place."""
        return None

    def batch_of(self, numbers: NDArray[Any]) -> torch.Tensor:
        like = next(self.parameters(), torch.zeros(0))
        return torch.tensor(numbers[np.newaxis], dtype=like.dtype, device=like.device)


class Sb3Actor(TorchActor):
    """A Stable-Baselines3 policy's deterministic path."""

    def __init__(self, policy: Any, sample: Any) -> None:
        super().__init__()
        self.width = flat(sample).size
        self.places = shaped_like(sample, np.arange(self.width))
        self.lstm = getattr(policy, "lstm_actor", None)
        if hasattr(policy, "q_net"):
            self.extractor, steps = policy.q_net.features_extractor, [policy.q_net.q_net]
        elif hasattr(policy, "actor"):
            actor = policy.actor
            self.extractor = actor.features_extractor
            steps = [actor.latent_pi, actor.mu, nn.Tanh()] if hasattr(actor, "latent_pi") else [actor.mu]
        elif hasattr(policy, "action_net") and hasattr(policy.mlp_extractor, "policy_net"):
            self.extractor = policy.pi_features_extractor
            steps = [policy.mlp_extractor.policy_net, policy.action_net, *[nn.Tanh()] * policy.squash_output]
        else:
            raise InputError(
                f"cannot bundle a {type(policy).__name__}: pass its actor as a torch module or as ONNX"
            )
        self.steps = nn.Sequential(*steps)

    def forward(self, numbers: torch.Tensor, state: Any) -> tuple[torch.Tensor, Any]:
        def part(places: NDArray[np.intp]) -> torch.Tensor:
            first = int(places.min())
            return numbers[:, first : first + places.size].reshape(1, *places.shape)

        features = self.extractor(each_array(part, self.places))
        if self.lstm is not None:
            sequence, state = self.lstm(features[None], state)
            features = sequence[0]
        return self.steps(features), state

    def chain(self) -> list[nn.Module]:
        leaves = [module for module in self.extractor.modules() if not list(module.children())]
        is_default = type(self.extractor).__name__ in ("FlattenExtractor", "CombinedExtractor")
        if not (is_default and all(type(leaf) is nn.Flatten for leaf in leaves)):
            return [self]
        return [self.steps] if self.lstm is None else [self.lstm, self.steps]

    def input_order(self) -> NDArray[np.intp] | None:
        if not isinstance(self.places, Mapping):
            return None
        return np.concatenate([self.places[key].ravel() for key in self.extractor.extractors])


class ModuleActor(TorchActor):
    """A recurrent module is called as `action, state = module(observation, state)`, with None at first."""

    def __init__(self, module: nn.Module, sample: Any) -> None:
        super().__init__()
        self.module, self.width = module, flat(sample).size
        has_cell = any(isinstance(part, nn.RNNBase | nn.RNNCellBase) for part in module.modules())
        names = list(inspect.signature(module.forward).parameters)[1:2]
        self.is_recurrent = bool(names) and (has_cell or names == ["state"])
        errors = []
        for shape in ((self.width,), np.shape(sample) or (self.width,)):
            self.shape = shape
            try:
                with torch.no_grad(), evaluating(module):
                    self(self.batch_of(flat(sample)), None)
                return
            except (RuntimeError, TypeError, ValueError, AttributeError, IndexError) as error:
                errors.append(error)
        call = "`action, state = module(x, state)` with None at first" if self.is_recurrent else "`module(x)`"
        raise InputError(
            f"the module gets {self.width} numbers, in an x of shape (1, {self.width}), and {call} "
            f"fails: {errors[0]}"
        )

    def forward(self, numbers: torch.Tensor, state: Any) -> tuple[torch.Tensor, Any]:
        numbers = numbers.reshape(1, *self.shape)
        if not self.is_recurrent:
            return leaves_of(self.module(numbers))[0], None
        action, state = self.module(numbers, state)
        return action, state

    def chain(self) -> list[nn.Module]:
        return (self._traced() if self.is_recurrent else None) or [self.module]

    def _traced(self) -> list[nn.Module] | None:
        """Its layers in the order of their calls, if it does nothing else."""
        blank = self.batch_of(np.random.default_rng(0).standard_normal(self.width))
        with torch.no_grad():
            state, tracer = self(blank, None)[1], _Tracer(blank)
            with tracer.hooked_to(self.module), tracer:
                action = self(blank, state)[0]
        return tracer.layers if tracer.follows(action) else None


class _Tracer(TorchFunctionMode):
    def __init__(self, first: torch.Tensor) -> None:
        super().__init__()
        self.layers: list[nn.Module] = []
        self._latest, self._is_chain, self._is_inside = first, True, False

    def follows(self, value: torch.Tensor) -> bool:
        """Whether this is the result of the layers so far."""
        self._is_chain = self._is_chain and torch.equal(value.flatten(), self._latest.flatten())
        return self._is_chain

    @contextmanager
    def hooked_to(self, module: nn.Module) -> Iterator[None]:
        leaves = [part for part in module.modules() if not list(part.children())]
        hooks = [leaf.register_forward_pre_hook(self._enter) for leaf in leaves]
        hooks += [leaf.register_forward_hook(self._leave) for leaf in leaves]
        try:
            yield
        finally:
            for hook in hooks:
                hook.remove()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, run = getattr(func, "__name__", ""), partial(func, *args, **kwargs or {})
        if self._is_inside or name in _HARMLESS:
            return run()
        if name not in _FUNCTIONS:
            self._is_chain = False
            return run()
        self._enter(layer := _FUNCTIONS[name](), args)
        self._leave(layer, args, result := run())
        return result

    def _enter(self, layer: nn.Module, args: Any) -> None:
        self._is_inside = True
        self._is_chain = bool(args) and self.follows(args[0])

    def _leave(self, layer: nn.Module, args: Any, result: Any) -> None:
        self.layers.append(layer)
        self._latest, self._is_inside = leaves_of(result)[0].clone(), False


class ModuleChooser:
    """Plays a module in a trial."""

    actor: ModuleActor

    def __init__(self, module: nn.Module, space: spaces.Space[Any]) -> None:
        self._module, self._space = module, space
        self._state: Any = None

    def __call__(self, observation: Any, is_start: bool) -> Any:
        if not hasattr(self, "actor"):
            self.actor = ModuleActor(self._module, observation)
        with torch.no_grad():
            out, self._state = self.actor(
                self.actor.batch_of(flat(observation)), None if is_start else self._state
            )
        numbers, space = out.cpu().numpy().ravel(), self._space
        if len(numbers) != (needed := spaces.flatdim(space)):
            raise InputError(f"the network gives {len(numbers)} numbers, but the env's action needs {needed}")
        if isinstance(space, spaces.MultiDiscrete):
            return np.array([scores.argmax() for scores in np.split(numbers, np.cumsum(space.nvec)[:-1])])
        return numbers.argmax() if isinstance(space, spaces.Discrete) else numbers


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """It puts back each part's mode, and any state that the part keeps in an attribute."""
    kept = [(part, dict(vars(part))) for part in module.modules()]
    try:
        module.eval()
        yield
    finally:
        for part, attributes in kept:
            vars(part).clear()
            vars(part).update(attributes)


def leaves_of(nested: Any) -> list[torch.Tensor]:
    if isinstance(nested, Mapping | tuple | list):
        parts = nested.values() if isinstance(nested, Mapping) else nested
        return [leaf for part in parts for leaf in leaves_of(part)]
    return [] if nested is None else [nested]


def nested_like(layout: Any, leaves: Iterator[torch.Tensor]) -> Any:
    if isinstance(layout, Mapping):
        return {key: nested_like(part, leaves) for key, part in layout.items()}
    if isinstance(layout, tuple | list):
        return tuple(nested_like(part, leaves) for part in layout)
    return None if layout is None else next(leaves)
