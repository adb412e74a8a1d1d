"""Why a policy trades: how its action goes with each feature, and what it loses without one."""

import math

import numpy as np
from numpy.typing import NDArray

from tapewise.training.evaluation.influence import TENTHS, Influence
from tapewise.training.evaluation.rollout import StandIns
from tapewise.training.evaluation.scores import Floats
from tapewise.workflows.judging.judge import Judgement

_MOST_STEPS, _MOST_VALUES, _MOST_GROUPS = 50_000, 10_000_000, 64


def influence_on(judgement: Judgement) -> Influence | None:
    """Over the first steps of a long run. None for a strategy that has no features."""
    contender, rollout = judgement.contender, judgement.rollout.by_decision
    if not contender.has_actions:
        return None
    steps, pages = min(len(rollout), contender.shuffled_steps or _MOST_STEPS), []
    for page in contender.decisions(steps)():
        pages += [page] * bool(len(page.ts_ns))
        if sum(page.observations.size for page in pages) > _MOST_VALUES:
            break
    if not pages:
        return None
    seen = np.concatenate([page.observations for page in pages])[:steps]
    targets = rollout.steps.read(1, len(seen) + 1)["target"]
    features, columns = (
        pages[0].features,
        {symbol_id: place for place, symbol_id in enumerate(pages[0].names)},
    )
    by_name: dict[str, dict[int, int]] = {}  # each place in the observation, and its symbol's column
    groups: dict[str, list[int]] = {}
    for place in np.flatnonzero(np.ptp(seen, axis=0) > 0).tolist():
        symbol_id, name, group = features[place]
        groups.setdefault(group, []).append(place)
        if symbol_id is not None:
            by_name.setdefault(name, {})[place] = columns[symbol_id]
    asked = _held_over(targets.clip(-1, 1))
    responses = {
        name: _response(seen[:, list(own)].ravel(), asked[:, list(own.values())].ravel())
        for name, own in by_name.items()
    }
    [last], order = rollout.steps.read(len(seen), len(seen) + 1), _block_shuffle(len(seen))
    own_pct, losses = float(100 * (last["equity"] / rollout.first["equity"] - 1)), {}
    # A builder may give hundreds of numbers: those that the action goes with most are tried.
    by_reach = sorted(
        groups, key=lambda group: -float(responses[group].std()) if group in responses else -math.inf
    )
    for group in by_reach[:_MOST_GROUPS] if contender.shuffled_steps else ():
        stand_ins = StandIns(np.array(groups[group]), np.ascontiguousarray(seen[:, groups[group]][order]))
        losses[group] = own_pct - contender.run(contender.stack, stand_ins).return_pct
    ranked = dict(sorted(losses.items(), key=lambda pair: -pair[1]))
    return Influence(
        len(seen), len(seen) < len(rollout), own_pct, responses, ranked, contender.scoring.settings.task.gist
    )


def _held_over(targets: Floats) -> Floats:
    """A hold asks for what was last asked for."""
    rows = np.where(np.isnan(targets), 0, np.arange(len(targets))[:, None])
    held: Floats = np.nan_to_num(np.take_along_axis(targets, np.maximum.accumulate(rows), axis=0))
    return held


def _response(values: NDArray[np.float32], asked: Floats) -> Floats:
    """The mean target in each tenth of the values. Equal values share one, so that time cannot order them."""
    _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
    in_order = np.repeat(np.bincount(kinds, asked) / counts, counts * -(-TENTHS // len(values)))
    return np.array([part.mean() for part in np.array_split(in_order, TENTHS)])


def _block_shuffle(count: int) -> NDArray[np.intp]:
    """Whole blocks move, or a slow feature would turn to noise, and the loss would be only the extra fees."""
    blocks = np.array_split(np.arange(count), math.isqrt(count))
    return np.concatenate([blocks[place] for place in np.random.default_rng(0).permutation(len(blocks))])
