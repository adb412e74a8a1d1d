"""Trains on the earlier bars, and keeps the round that did best on the later ones."""

from pathlib import Path
from typing import Any

from tapewise.replay.bars.bars import Bars
from tapewise.replay.source import Progress, no_progress
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.manifest import TrainingTape
from tapewise.training.learning.recipe import NUM_ENVS
from tapewise.training.learning.train import Course, episode_steps, learn
from tapewise.training.stocks.recipe import BarRecipe
from tapewise.training.stocks.rollout import account_options, roll_out_bars
from tapewise.training.stocks.single import StockTradingEnv
from tapewise.training.stocks.vector import StockVectorEnv
from tapewise.venue.errors import InputError
from tapewise.venue.stack import VenueStack, filling_at

_MIN_BARS = 10


def train_on_bars(
    bars: Bars,
    recipe: BarRecipe,
    stack: VenueStack,
    checkpoint_path: Path | None = None,
    progress: Progress = no_progress,
) -> tuple[Bundle, dict[str, Any]]:
    if recipe.algorithm == "sac":
        raise InputError("sac needs continuous actions, and on bars an action is buy or sell: use ppo or dqn")
    if recipe.algorithm == "dqn" and len(bars.names) > 1:
        raise InputError("dqn trades one asset: choose it with --symbol, or use ppo")
    split = int(len(bars) * (1 - recipe.validation_share))
    if min(split, len(bars) - split) < _MIN_BARS:
        raise InputError(
            f"there are too few bars: {split:,} to train on and {len(bars) - split:,} to validate on, "
            f"and each part needs {_MIN_BARS}"
        )
    options = recipe.model_dump(include={"window_size", "allocation", "turbulence_threshold"})
    options |= account_options(stack, bars) | {"features": "stationary", "reward": "equity"}
    count, earlier = NUM_ENVS[recipe.algorithm], bars.rows(slice(split))
    env = StockVectorEnv(earlier, count, episode_steps=episode_steps(split), **options)
    later = StockTradingEnv(bars.rows(slice(split, None)), **options)
    course = Course(env, later, lambda model: roll_out_bars(later, model), TrainingTape.of_bars(bars))
    bundle, facts = learn(course, recipe, stack, checkpoint_path, progress)
    manifest = bundle._manifest.model_copy(update={"venue": filling_at("close", stack).profile})
    return Bundle(manifest, bundle._arrays), facts
