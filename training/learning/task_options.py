"""The sizes, the reach and the fit that training gives a task, where its flags leave them out."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

from tapewise.replay.tape import Tape
from tapewise.strategies.tasks.kinds import ExecuteTask, QuoteTask, Task
from tapewise.strategies.tasks.parent_order import check_size, most_value, size_caution
from tapewise.strategies.tasks.sizes import QUOTES_HELD, quantity_worth
from tapewise.training.envs.rebuilding import tape_options, tasks_of
from tapewise.training.envs.streamed import StreamedEnv
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SCALE

# Without it, a policy learns to hold by sending orders that cannot fill, which exchanges punish.
REJECT_PENALTY_SHARE = 0.5e-4
_REJECT_PENALTY_BPS = 0.02  # of a parent order, whose children are small
_SMALLEST_ORDER, _LARGEST_ORDER = 0.25, 2.0  # of the usual one
_FEWEST_QUOTES_HELD = 5
_PRICE_MARGIN = 1.25  # a size must stay possible as the price moves
_SLOTS = 2


def with_task(
    options: dict[str, Any], flags: Mapping[str, Any], tape: Tape, symbol_ids: list[int], stack: VenueStack
) -> dict[str, Any]:
    """`options` are those of the position task. The task is fitted on `tape`, once for all the envs."""
    prices = {i: tape._survey[i].first_price / SCALE for i in symbol_ids}
    terms = {name: flags[name] for name in ("task", "inventory_penalty", "requote_ticks", "within")}
    terms |= (_quote_sizes if flags["task"] == "quote" else _order_sizes)(options, flags, prices, stack)
    plain: dict[str, Any] = (
        options | terms | {"features": "stationary", "reward": None, "max_price_offset_ticks": 0}
    )
    env = StreamedEnv.from_venue_stack(
        stack.copy(), **tape_options(tape, symbol_ids, len(prices) > 1), **plain
    )
    tasks, limits = (
        tasks_of(env._settings),
        {i: own.action.max_position for i, own in env._settings.symbols.items()},
    )
    if isinstance(task := env._task, ExecuteTask):
        tasks = {symbol_ids[0]: task.model_copy(update={"quantity": flags["quantity"]})}
    reach = max(_reach_ticks(own, options["tick_size"][i]) for i, own in tasks.items())
    stated = flags["max_offset_ticks"]
    slots = {} if isinstance(options["features"], dict) else {"n_open_slots": _SLOTS}
    sized = {"max_position": limits, "max_price_offset_ticks": reach if stated is None else stated}
    return options | slots | sized | options_for(tasks, prices)


def as_portfolio(
    options: dict[str, Any], flags: Mapping[str, Any], symbols: int, equity: float
) -> dict[str, Any]:
    """A symbol may have twice an equal share, so that a long-only policy with no opinion holds just that."""
    terms = {name: flags[name] for name in ("task", "long_only", "max_leverage", "no_trade_band")}
    cap, stated = flags["max_leverage"] or 1.0, flags["position_value"]
    weight = stated / equity if stated else min(2 * cap / symbols, cap)
    return options | terms | {"max_weight": weight, "max_position": None, "max_price_offset_ticks": 0}


def options_for(tasks: Mapping[int, Task], prices: Mapping[int, float]) -> dict[str, Any]:
    """For the envs that a learner meets."""
    options: dict[str, Any] = {"task": tasks, "reduce_variance": True}
    for symbol_id, task in tasks.items():
        if isinstance(task, QuoteTask):
            options["reject_penalty"] = REJECT_PENALTY_SHARE * task.quote_size * prices[symbol_id]
        elif isinstance(task, ExecuteTask):
            options["reject_penalty"] = _REJECT_PENALTY_BPS
            if caution := size_caution(task.volume_share):
                warnings.warn(caution, RuntimeWarning, stacklevel=2)
    return options


def _quote_sizes(
    options: Mapping[str, Any], flags: Mapping[str, Any], prices: Mapping[int, float], stack: VenueStack
) -> dict[str, Any]:
    sizes, limits = {}, dict(options["max_position"])
    for i, price in prices.items():
        usual = quantity_worth(limits[i] / QUOTES_HELD, 1.0, options["lot_size"][i])
        sizes[i] = flags["quote_size"] or max(usual, _least(options, i, price))
        if not flags["position_value"]:
            limits[i] = max(limits[i], round(_FEWEST_QUOTES_HELD * sizes[i], 8))
        elif limits[i] < sizes[i]:
            raise InputError(
                f"one quote of {sizes[i]:g} is worth more than --position-value allows: raise that"
            )
    return {"quote_size": sizes, "max_position": limits}


def _order_sizes(
    options: Mapping[str, Any], flags: Mapping[str, Any], prices: Mapping[int, float], stack: VenueStack
) -> dict[str, Any]:
    if len(prices) > 1:
        raise InputError("a parent order is for one symbol: choose it with --symbol")
    [(i, price)], usual = prices.items(), flags["quantity"]
    affordable = most_value(stack.profile, stack.account().equity()) / _PRICE_MARGIN / price
    ends = max(_SMALLEST_ORDER * usual, _least(options, i, price)), min(_LARGEST_ORDER * usual, affordable)
    least, most = (quantity_worth(end, 1.0, options["lot_size"][i]) for end in ends)
    check_size("--quantity", usual, Instrument(i, None, options["lot_size"][i]))
    return {"quantity": (min(least, usual), max(most, usual)), "max_position": None}


def _least(options: Mapping[str, Any], symbol_id: int, price: float) -> float:
    lot = options["lot_size"][symbol_id] or 1 / SCALE
    return round(
        max(math.ceil((options["min_notional"][symbol_id] or 0) * _PRICE_MARGIN / price / lot), 1) * lot, 8
    )


def _reach_ticks(task: Task, tick: float) -> int:
    reach = task.usual_reach() if isinstance(task, QuoteTask | ExecuteTask) else 0.0
    return min(max(math.ceil(reach / tick), 2), 1_000_000)
