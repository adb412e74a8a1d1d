"""Reads a model's action, whatever its form, as numbers for each symbol. A NaN among them is a hold."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.settings import ActionSettings
from tapewise.strategies.tasks.kinds import PositionTask, Task
from tapewise.venue.errors import InputError

_POSITION = PositionTask()


def numbers_of(action: Any) -> NDArray[np.float64]:
    try:
        if action is not None:
            return np.array(action, np.float64, order="C")
    except (TypeError, ValueError):
        pass
    raise InputError(f"an action must be made of numbers, not {action!r:.80}")


def continuous_action(
    action: Any, task: Task = _POSITION, symbols: int = 1, batch: tuple[int, ...] = ()
) -> NDArray[np.float64]:
    numbers, shape = numbers_of(action), (*batch, len(task.axes) * symbols)
    if numbers.shape != shape:
        each = " for each symbol" if symbols > 1 else ""
        raise InputError(
            f"the action must have shape {shape}, {_axes(task)}{each}; it has shape {numbers.shape}"
        )
    return numbers


def keyed_action(
    action: Any, task: Task, symbol_ids: Sequence[int], batch: tuple[int, ...] = ()
) -> NDArray[np.float64]:
    width = len(task.axes)
    keys = [str(symbol_id) for symbol_id in symbol_ids]
    if not isinstance(action, Mapping):
        raise InputError(
            f"the action must be a dict with keys from {keys}. For one array, pass flatten_actions=True"
        )
    numbers = np.full((*batch, width * len(keys)), math.nan)
    for key, part in action.items():
        if str(key) not in keys:
            raise InputError(f"the action has the key {key!r}, but the symbols are {keys}")
        at = width * keys.index(str(key))
        numbers[..., at : at + width] = continuous_action(part, task, 1, batch)
    return numbers


def symbols_given_nan(action: Any, numbers: NDArray[np.float64], symbol_ids: Sequence[int]) -> list[int]:
    """`numbers` are the action as read. A NaN there may only stand for a discrete hold, or a key left out."""
    if isinstance(action, Mapping):
        return [int(key) for key, part in action.items() if not np.isfinite(numbers_of(part)).all()]
    if isinstance(action, int | np.integer) or np.isfinite(numbers_of(action)).all():
        return []
    is_sound = map(all, np.isfinite(numbers).reshape(len(symbol_ids), -1))
    return [symbol_id for symbol_id, is_finite in zip(symbol_ids, is_sound, strict=True) if not is_finite]


class DiscreteActions:
    """0 holds, 1 goes long `qty` and 2 goes short `qty`, by market order."""

    def __init__(self, settings: ActionSettings) -> None:
        share = (settings.qty or settings.max_position) / settings.max_position
        self._table = np.array([[math.nan, 0, 0], [share, 0, 0], [-share, 0, 0]])
        self._rows = dict(enumerate(self._table))

    @property
    def choices(self) -> NDArray[np.float64]:
        """The three actions, end to end."""
        return self._table.ravel()

    def one(self, action: Any) -> NDArray[np.float64]:
        if not isinstance(action, int | np.integer):
            numbers = numbers_of(action)
            if numbers.size != 1:
                raise InputError(
                    f"a discrete action is one number, 0, 1 or 2; this has shape {numbers.shape}"
                )
            action = numbers.item() if np.isfinite(numbers).all() else 0
        row: NDArray[np.float64] | None = self._rows.get(action)
        if row is None:
            raise InputError(f"a discrete action is 0 (hold), 1 (long) or 2 (short), not {action:g}")
        return row

    def many(self, actions: Any, count: int) -> NDArray[np.float64]:
        numbers = np.nan_to_num(numbers_of(actions), posinf=0, neginf=0)
        if numbers.shape not in ((count,), (count, 1)):
            raise InputError(f"the actions must have shape ({count},); they have shape {numbers.shape}")
        choices = numbers.ravel().clip(0, len(self._table) - 1).astype(np.int64)
        if (choices != numbers.ravel()).any():
            raise InputError("each discrete action is 0 (hold), 1 (long) or 2 (short)")
        return self._table[choices]


def warn_of_clipping(task: Task = _POSITION) -> None:
    warnings.warn(f"an action {_axes(task)} was out of range, and was clipped", RuntimeWarning, stacklevel=3)


def _axes(task: Task) -> str:
    return f"({', '.join(axis.words for axis in task.axes)})"
