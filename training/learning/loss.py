"""The slopes of PPO's loss: the clipped surrogate, plus the value's squared error, less the entropy.

A policy acts by adding noise to its network's outputs. Normal noise makes a continuous action. With Gumbel
noise, each output is the largest of its group as often as their softmax says, and that is a discrete one.
"""

import math
from typing import NamedTuple

from tapewise.venue.compiler import Float32Grid, Float32s, Int64s, compiled, kernel, without_gil


class Policy(NamedTuple):
    choices: int  # in each group of outputs; 0 for continuous actions, which have the other two
    log_std: Float32s
    inverse_variance: Float32s


class Experience(NamedTuple):
    """A row is a step of one env."""

    noisy_outputs: Float32Grid
    log_chances: Float32s
    advantages: Float32s
    returns: Float32s


class Weights(NamedTuple):
    clip_range: float
    of_value: float
    of_entropy: float
    of_a_row: float


@compiled
def write_log_chances(
    policy: Policy, outputs: Float32Grid, noisy_outputs: Float32Grid, out: Float32s
) -> None:
    for row in range(len(out)):
        out[row] = _log_chance(policy, outputs[row], noisy_outputs[row])


@compiled
@without_gil
def write_slopes(
    policy: Policy,
    weights: Weights,
    experience: Experience,
    rows: Int64s,
    outputs: Float32Grid,
    slopes: Float32Grid,
    log_std_slopes: Float32s,
) -> None:
    """`outputs` are the network's for those rows of the experience. The last of each is the value."""
    for index in range(len(log_std_slopes)):
        log_std_slopes[index] = -weights.of_entropy * weights.of_a_row * len(rows)
    for place in range(len(rows)):
        row, own, out = rows[place], outputs[place], slopes[place]
        noisy, advantage = experience.noisy_outputs[row], experience.advantages[row]
        ratio = math.exp(_log_chance(policy, own, noisy) - experience.log_chances[row])
        is_clipped = (ratio - 1 if advantage > 0 else 1 - ratio) > weights.clip_range
        slope = 0.0 if is_clipped else -advantage * ratio * weights.of_a_row  # in the log chance
        out[len(noisy)] = (
            2 * weights.of_value * weights.of_a_row * (own[len(noisy)] - experience.returns[row])
        )
        for index in range(len(policy.log_std)):
            error = noisy[index] - own[index]
            out[index] = slope * error * policy.inverse_variance[index]
            log_std_slopes[index] += out[index] * error - slope
        for first in range(0, len(noisy) * (policy.choices > 0), max(policy.choices, 1)):
            end, of_entropy = first + policy.choices, weights.of_entropy * weights.of_a_row
            _write_choice_slopes(
                own[first:end], _largest(noisy[first:end]), slope, of_entropy, out[first:end]
            )


@kernel
def _log_chance(policy: Policy, outputs: Float32s, noisy: Float32s) -> float:
    """Up to a constant, which a ratio of two cancels."""
    total = 0.0
    for index in range(len(policy.log_std)):
        error = noisy[index] - outputs[index]
        total -= 0.5 * error * error * policy.inverse_variance[index] + policy.log_std[index]
    for first in range(0, len(noisy) * (policy.choices > 0), max(policy.choices, 1)):
        logits = outputs[first : first + policy.choices]
        total += logits[_largest(noisy[first : first + policy.choices])] - _log_sum(logits)
    return total


@kernel
def _write_choice_slopes(
    logits: Float32s, chosen: int, slope: float, of_entropy: float, out: Float32s
) -> None:
    log_sum, entropy = _log_sum(logits), 0.0
    for index in range(len(logits)):
        out[index] = math.exp(logits[index] - log_sum)
        entropy -= out[index] * (logits[index] - log_sum)
    for index in range(len(logits)):
        chance = out[index]
        out[index] = slope * ((index == chosen) - chance) + of_entropy * chance * (
            logits[index] - log_sum + entropy
        )


@kernel
def _log_sum(logits: Float32s) -> float:
    top, total = logits[_largest(logits)], 0.0
    for index in range(len(logits)):
        total += math.exp(logits[index] - top)
    return float(top + math.log(total))


@kernel
def _largest(values: Float32s) -> int:
    best = 0
    for index in range(1, len(values)):
        best = index if values[index] > values[best] else best
    return best
