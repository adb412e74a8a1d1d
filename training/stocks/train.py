"""Trains on the earlier bars, and keeps the round that did best on the later ones."""

from typing import Any

from tapewise.replay.bars.bars import Bars
from tapewise.strategies.bars.manifest import NO_STATE_ON_BARS, BarManifest, training_tape_of
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.training.learning.cautions import warn_of_dear_shares
from tapewise.training.learning.rounds import Data, Job, learn
from tapewise.training.stocks.recipe import BarRecipe
from tapewise.training.stocks.rollout import account_options, roll_out_bars
from tapewise.training.stocks.single import StockTradingEnv
from tapewise.training.stocks.vector import StockVectorEnv
from tapewise.venue.errors import InputError
from tapewise.venue.stack import filling_at

_MIN_BARS = 10


def train_on_bars(bars: Bars, job: Job) -> tuple[Bundle, dict[str, Any]]:
    """A bundle to start from must already fit the bars."""
    recipe, stack = job.recipe, job.stack
    assert isinstance(recipe, BarRecipe)
    if recipe.algorithm == "recurrent-ppo":
        raise InputError(NO_STATE_ON_BARS)
    if recipe.algorithm == "sac":
        raise InputError("sac needs continuous actions, and on bars an action is buy or sell: use ppo or dqn")
    if recipe.algorithm == "dqn" and len(bars.names) > 1:
        raise InputError("dqn trades one asset: choose it with --symbol, or use ppo")
    if recipe.history > 1:
        raise InputError("on bars, show the policy the past with --window-size, and not --history")
    split = int(len(bars) * (1 - recipe.validation_share))
    if min(split, len(bars) - split) < _MIN_BARS:
        raise InputError(
            f"there are too few bars: {split:,} to train on and {len(bars) - split:,} to validate on, "
            f"and each part needs {_MIN_BARS}"
        )
    shape = {"window_size", "allocation", "turbulence_threshold"}
    options: dict[str, Any] = recipe.model_dump(include=shape) | {
        "features": "stationary",
        "reward": "equity",
    }
    if job.start and isinstance(job.start._manifest, BarManifest):
        options |= job.start._manifest.bars.model_dump(include={*shape, "features"})
    options |= account_options(stack, bars)
    count, earlier = recipe.hyperparameters.n_envs, bars.rows(slice(split))
    warn_of_dear_shares(earlier, stack.account().equity())
    env = StockVectorEnv(
        earlier, count, episode_steps=recipe.episode_steps(split), full_info=False, **options
    )
    later = StockTradingEnv(bars.rows(slice(split, None)), **options)
    data = Data(env, later, lambda model: [roll_out_bars(later, model)], training_tape_of(bars))
    bundle, facts = learn(data, job)
    manifest = bundle._manifest.model_copy(update={"venue": filling_at("close", stack).profile})
    return Bundle(manifest, bundle._arrays), facts
