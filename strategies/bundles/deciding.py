"""A whole decision in compiled code, for the default observation and a network that is not ONNX."""

import math
from typing import NamedTuple

from tapewise.strategies.bundles.kernels import Program, forward
from tapewise.strategies.engine.decoding import ACTION_WIDTH
from tapewise.strategies.engine.observation import write_observation
from tapewise.strategies.engine.state import Trader
from tapewise.strategies.engine.trader import on_action
from tapewise.venue.compiler import Float32s, Float64s, compiled, kernel


class Decider(NamedTuple):
    program: Program
    state: Float32s  # of one run, so each run needs a decider of its own
    observation: Float32s
    choices: Float64s  # the action for each output of a discrete network, end to end; else empty


@kernel
def choose_action(decider: Decider, out: Float64s) -> bool:
    """For its observation. Return whether the network gave a NaN, which is a hold."""
    program, state, observation, choices = decider
    forward(program, state, observation, out)
    return pick_action(choices, out)


@kernel
def pick_action(choices: Float64s, out: Float64s) -> bool:
    """In place of a discrete network's outputs."""
    best = _first_largest(out)
    has_nan = math.isnan(out[best])
    if len(choices):
        chosen = 0 if has_nan else ACTION_WIDTH * best
        for axis in range(ACTION_WIDTH):
            out[axis] = choices[chosen + axis]
    return has_nan


@kernel
def _first_largest(values: Float64s) -> int:
    """As numpy's argmax, which counts a NaN as largest. Numba's own would bring SciPy into every start."""
    best = 0
    for index in range(1, len(values)):
        if not (values[index] <= values[best] or math.isnan(values[best])):
            best = index
    return best


@compiled
def decide(trader: Trader, decider: Decider, action: Float64s, next_order_id: int) -> tuple[int, bool, bool]:
    """As `act`, with the network's own action. The last flag tells of a NaN in it."""
    write_observation(trader, decider.observation)
    has_nan = choose_action(decider, action)
    trader.next_order_id = next_order_id
    was_clipped = on_action(trader, action)
    return trader.outbox_count, was_clipped, has_nan
