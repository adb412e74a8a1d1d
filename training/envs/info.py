"""From the engine's results to Gymnasium's `info`."""

import struct
from collections.abc import Callable
from functools import cache
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.training.engine.episode import StepResult
from tapewise.venue.compiler import Record, Table
from tapewise.venue.compiler.records import WORD_BYTES
from tapewise.venue.messages import REASON_NAMES

Info = dict[str, Any]

_KINDS = list(StepResult.__annotations__.values())
RESULT_STRUCT = struct.Struct("<" + "".join({float: "d", int: "q", bool: "?7x"}[kind] for kind in _KINDS))
RESULT_ROW = np.dtype(
    {
        "names": StepResult._fields,
        "formats": _KINDS,
        "offsets": range(0, RESULT_STRUCT.size, WORD_BYTES),
        "itemsize": RESULT_STRUCT.size,
    }
)
IDEAL_KEYS = ("ts_ns", "price", "position", "realized_pnl", "unrealized_pnl", "step")
_COLUMNS = itemgetter(*StepResult._fields)
_REASONS = np.array(REASON_NAMES, object)


class _Sheet(Record):
    results: Table[StepResult]


def results_table(rows: int) -> Table[StepResult]:
    return _Sheet.allocate(results=rows).results


def info_of(results: tuple[Any, ...], name_reason: Callable[[Any], Any] = REASON_NAMES.__getitem__) -> Info:
    """`results` has the fields of `StepResult`."""
    (_, _, _, _, ts_ns, symbol_id, price, position, realized, unrealized, step, equity, equity_at_mark,
     fee_tier, liquidations, open_orders, reason, was_clipped) = results  # fmt: skip
    return {
        "ts_ns": ts_ns,
        "symbol_id": symbol_id,
        "price": price,
        "position": position,
        "realized_pnl": realized,
        "unrealized_pnl": unrealized,
        "step": step,
        "equity": equity,
        "equity_at_mark": equity_at_mark,
        "fee_tier": fee_tier,
        "liquidation_outcome": {"liquidations_count": liquidations},
        "open_orders": open_orders,
        "rejected": reason != 0,
        "reject_reason": name_reason(reason),
        "action_clipped": was_clipped,
    }


def batched_info_of(rows: NDArray[np.void]) -> Info:
    return info_of(_COLUMNS(rows), _REASONS.take)


def with_masks(info: Info, mask: NDArray[np.bool_]) -> Info:
    """Gymnasium's vector wrappers expect `_key` beside each key, saying which envs have it."""
    nested = {key: with_masks(value, mask) for key, value in info.items() if type(value) is dict}
    return info | nested | dict.fromkeys(_mask_keys(*info), mask)


@cache
def _mask_keys(*keys: object) -> list[str]:
    return [f"_{key}" for key in keys]


def custom_reward(
    reward_fn: Callable[[Any, Info], float], env: Any, info: Info, change: float, reject_penalty: float
) -> float:
    """Until `reward_fn` returns, `env._last_total_pnl` is that of the step before."""
    reward = float(reward_fn(env, info | {"default_reward": change}))
    return reward - reject_penalty if info.get("rejected") else reward
