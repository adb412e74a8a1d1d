"""A policy that is ready to trade."""

import copy
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.actions import DiscreteActions
from tapewise.strategies.bars.manifest import BarManifest
from tapewise.strategies.bundles.deciding import Decider
from tapewise.strategies.bundles.manifest import FORMAT_VERSION, Manifest, TickManifest
from tapewise.strategies.bundles.networks import load_network
from tapewise.strategies.bundles.storage import Arrays, load_arrays, save_arrays
from tapewise.strategies.engine.observation import ACCOUNT_WIDTH
from tapewise.strategies.observer import ACCOUNT_KEY, Observer, one_each
from tapewise.strategies.strategy import Strategy
from tapewise.strategies.tasks.parent_order import Orders, ParentOrder, rehearsal_of
from tapewise.venue.errors import InputError
from tapewise.venue.stack import VenueStack
from tapewise.venue.validation import explained

_KIND = "bundle"
_TOLERANCE = 1e-4  # ONNX Runtime's sums differ a little from one processor to another
_HOW_TO_GIVE_A_BUILDER = (
    ": pass --builder file.py:Class, or load it with Bundle.load(path, observation_builder=...)"
)
_FLOAT32 = np.dtype(np.float32)
_NO_STATE = np.empty(0, np.float32)


class Bundle:
    """A model with every setting of its training. Make one with `tapewise train` or `make_bundle`."""

    def __init__(self, manifest: Manifest, arrays: Arrays, observation_builder: Any = None) -> None:
        self._manifest, self._arrays = manifest, dict(arrays)
        self._given_builder = observation_builder
        self._is_discrete = manifest.is_discrete
        settings, outputs = manifest.settings, len(arrays["outputs"])
        self._turns = len(settings.symbols) if settings.is_shared else 1  # of the network, in one decision
        self._shape = (self._turns * len(arrays["inputs"]) + ACCOUNT_WIDTH * settings.is_shared,)
        self._action_width, self._keys = self._turns * outputs, [*map(str, self.symbol_ids), ACCOUNT_KEY]
        if manifest.first_prices.keys() != set(self.symbol_ids):
            raise InputError("the bundle is damaged: it lacks the first price of one of its symbols")
        if self._action_width != manifest.outputs_a_symbol * len(self.symbol_ids):
            raise InputError(f"the bundle has {outputs} outputs for {len(self.symbol_ids)} symbols")
        self._forward, self._program, state_size = load_network(manifest, arrays)
        self._state_size = self._turns * state_size
        if settings.is_shared and not self._program:
            raise InputError("a network that symbols share cannot be an ONNX model")
        if self._state_size:
            manifest.check_state()
        self._choosers = len(self.symbol_ids) * self._is_discrete  # symbols that each pick an action

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, observation_builder: Any = None) -> Self:
        """A bundle holds no code, so one trained with a builder of your own needs that builder again."""
        bundle = cls._read(path, observation_builder)
        bundle._check_actions(path)
        return bundle

    @classmethod
    def _read(cls, path: str | os.PathLike[str], observation_builder: Any = None) -> Self:
        header, arrays = load_arrays(Path(path).expanduser(), _KIND, FORMAT_VERSION)
        kind = BarManifest if "bars" in header else TickManifest
        with explained(kind, f"{path} is damaged"):
            manifest = kind.model_validate(header)
        needed, given = manifest.observation_builder, builder_name(observation_builder)
        if needed != given:
            raise InputError(
                f"{path} was trained with the observation builder {needed or 'ObservationBuilder'}"
                + (f", not {given}" if given else _HOW_TO_GIVE_A_BUILDER)
            )
        for name, array in arrays.items():
            if ("weight." in name or "bias." in name) and not np.isfinite(array).all():
                raise InputError(f"{path} is damaged: {name} of its network is not all numbers")
        with _blaming(path):
            return cls(manifest, arrays, observation_builder)

    def _check_actions(self, path: str | os.PathLike[str]) -> None:
        with _blaming(path):
            if not len(inputs := self._arrays["check.inputs"]):
                raise InputError(f"{path} is damaged: it has no recorded actions to be checked by")
            replayed, recorded = self._outputs(inputs), self._arrays["check.outputs"]
            is_same = replayed.shape == recorded.shape and np.allclose(
                replayed, recorded, _TOLERANCE, _TOLERANCE
            )
        if not is_same:
            raise InputError(f"{path} does not give here the actions that it gave when it was made")

    def save(self, path: str | os.PathLike[str]) -> None:
        """It replaces only another bundle."""
        check_replaceable(Path(path).expanduser())
        save_arrays(Path(path).expanduser(), _KIND, self.info() | {"format": FORMAT_VERSION}, self._arrays)

    @property
    def symbol_ids(self) -> list[int]:
        return self._manifest.settings.symbol_ids

    def info(self) -> dict[str, Any]:
        """The settings, the venue profile and the training tape, as JSON values."""
        return self._manifest.model_dump(mode="json")

    def stack(self) -> VenueStack:
        """A fresh account on the venue that it was trained on."""
        return VenueStack(self._manifest.venue, 1, self._manifest.equity)

    def policy(
        self, symbol_id: int | Sequence[int] | None = None, *, order: ParentOrder | None = None
    ) -> Any:
        """A strategy for a Runner. `symbol_id` is the registry's, if it differs from training's.

        A bundle of the execute task needs the `order` that it is to work.
        """
        if not isinstance(order, ParentOrder | None):
            raise InputError(f"the order must be a ParentOrder, not {type(order).__name__}")
        return self._policy(symbol_id, order)

    def _rehearsing(self) -> Strategy:
        """Its policy as an env runs it over a whole tape."""
        return self._policy(None, rehearsal_of(self._manifest.settings.task))

    def _policy(self, symbol_id: int | Sequence[int] | None, order: Orders | None) -> Strategy:
        bundle = self if symbol_id is None else self._renumbered(np.ravel(symbol_id).tolist())
        return bundle._manifest.policy(bundle, order)

    def predict(
        self, observation: Any, /, *, state: Any = ..., deterministic: bool = True
    ) -> tuple[Any, NDArray[np.float32] | None]:
        """Always deterministic. The action is in the env's own range; for several symbols, in one array.

        A recurrent or frame-stacking bundle needs `state`: None at first, then what it last returned.
        """
        if not (
            type(observation) is np.ndarray
            and observation.dtype is _FLOAT32
            and observation.flags.c_contiguous
        ):
            parts = (
                [observation[key] for key in self._keys]
                if isinstance(observation, Mapping)
                else [observation]
            )
            observation = np.concatenate(parts, dtype=np.float32)
        if observation.shape != self._shape:
            raise InputError(f"the bundle takes observations of shape {self._shape}, not {observation.shape}")
        action = np.empty(self._action_width)
        following = self._copy_of(state) if self._state_size else None
        self._forward(_NO_STATE if following is None else following, observation, action)
        if self._choosers > 1:
            return action.reshape(self._choosers, -1).argmax(axis=1), following
        if not self._is_discrete:
            return action, following
        best = action.argmax()  # the first NaN, if there is one
        return action[best] if math.isnan(action[best]) else best, following

    def _copy_of(self, state: Any) -> NDArray[np.float32]:
        if state is None:
            return np.zeros(self._state_size, np.float32)
        if not (isinstance(state, np.ndarray) and state.shape == (self._state_size,)):
            raise InputError(
                "this bundle remembers earlier observations: start with state = None, and call "
                "`action, state = bundle.predict(observation, state=state)`"
            )
        return state.astype(np.float32)

    def _decider(self, observer: Observer, discrete: DiscreteActions | None) -> Decider | None:
        """None unless compiled code can do all that `predict` would."""
        is_default = type(self).predict is Bundle.predict and not observer.custom
        fits = self._shape == (observer.width,) and self._is_discrete == (discrete is not None)
        if not (self._program and is_default and fits) or (discrete and observer.is_keyed):
            return None
        choices = discrete.choices if discrete else np.empty(0)
        program = self._program._replace(scratch=self._program.scratch.copy())  # runs may share no memory
        return Decider(program, self._copy_of(None), np.empty(self._shape, np.float32), choices)

    def _outputs(self, observations: NDArray[Any]) -> NDArray[np.float64]:
        """Of one run through the observations. A shared network takes one symbol's."""
        if observations.shape[1:] != (shape := (len(self._arrays["inputs"]),)):
            raise InputError(f"the bundle's recorded observations do not have its shape, {shape}")
        outputs = np.empty((len(observations), len(self._arrays["outputs"])))
        state = np.zeros(self._state_size // self._turns, np.float32)
        for observation, out in zip(np.ascontiguousarray(observations, np.float32), outputs, strict=True):
            self._forward(state, observation, out)
        return outputs

    def _builders(self) -> dict[int, Any]:
        if self._given_builder is None:
            return {}
        return one_each(copy.deepcopy(self._given_builder), self.symbol_ids, "observation_builder")

    def _renumbered(self, symbol_ids: Sequence[int]) -> Self:
        if len(symbol_ids) != len(self.symbol_ids) or list(symbol_ids) != sorted(set(symbol_ids)):
            raise InputError(
                f"the bundle's symbols {self.symbol_ids} cannot become {list(symbol_ids)}: "
                "it needs as many, in rising order"
            )
        new_ids, builders = dict(zip(self.symbol_ids, symbol_ids, strict=True)), self._builders()
        renumbered = {new: builders[old] for old, new in new_ids.items()} if builders else None
        return type(self)(self._manifest.renumbered(new_ids), self._arrays, renumbered)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._manifest, self._arrays, self._given_builder)


def read_unchecked(path: Path, observation_builder: Any = None) -> Bundle:
    """It needs no compiled code. `check_actions` must follow before the bundle trades."""
    return Bundle._read(path, observation_builder)


def check_actions(bundle: Bundle, name: str) -> None:
    bundle._check_actions(name)


def manifest_of(bundle: Bundle) -> Manifest:
    return bundle._manifest


@contextmanager
def _blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: it lacks a valid {error}") from None


def builder_name(builder: Any) -> str | None:
    builders = builder.values() if isinstance(builder, Mapping) else [] if builder is None else [builder]
    return ", ".join(sorted({type(one).__name__ for one in builders})) or None


def check_replaceable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder, and a bundle is one file: choose another name")
    if path.exists():
        with path.open("rb") as file:
            start = file.read(64)
        if start and f"tapewise.{_KIND}".encode() not in start:
            raise InputError(f"{path} exists and is not a bundle: choose another name")
