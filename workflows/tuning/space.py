"""What a search may change. What the user has stated stays."""

import math
from collections.abc import Sequence
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from tapewise.training.learning.hyperparameters import OF_CONTINUOUS_ACTIONS, names_for
from tapewise.training.learning.recipe import BaseRecipe, Recipe
from tapewise.venue.formatting import exact_span
from tapewise.venue.units import duration_ns

CADENCES = "500ms", "1s", "2s", "5s", "15s", "1m", "5m", "15m"
_CANDLES = 1, 2, 4, 12  # between two decisions
_CADENCE, _FEATURE = "decision_interval", "feature "
_HYPERPARAMETERS: dict[str, BaseDistribution] = {
    "learning_rate": FloatDistribution(5e-4, 1.5e-2, log=True),
    "gamma": CategoricalDistribution([0.8, 0.9, 0.95, 0.98, 0.99]),
    "hidden": CategoricalDistribution(["32,32", "64,64", "128,128"]),
    "gae_lambda": FloatDistribution(0.3, 0.95, step=0.05),
    "n_epochs": IntDistribution(2, 5),
    "ent_coef": CategoricalDistribution([0.0, 0.001, 0.003, 0.01]),
    "vf_coef": FloatDistribution(0.05, 0.5, step=0.05),
    "log_std_init": FloatDistribution(-0.5, 0.7, step=0.1),
}
_LEAST_DECISIONS, _MOST_A_PRINT, _LEAST_AN_ORDER = 100, 4, 10


class Space:
    def __init__(self, recipe: BaseRecipe, window_ns: int, trades: int, candle_ns: int = 0) -> None:
        """The shortest window to be tested on has that length, and so many trades."""
        self._recipe, known = recipe, set(names_for(recipe.algorithm))
        if recipe.is_always_discrete:
            known -= OF_CONTINUOUS_ACTIONS
        self.distributions = {
            n: own for n, own in _HYPERPARAMETERS.items() if n in known and n not in recipe.set
        }
        self.defaults: dict[str, Any] = recipe.hyperparameters.facts(recipe.algorithm)
        if isinstance(recipe, Recipe):
            if not recipe.model_fields_set & {_CADENCE, "decide_every"}:
                on_candles = [
                    exact_span(n * candle_ns)
                    for n in _CANDLES
                    if n == 1 or n * candle_ns * _LEAST_DECISIONS <= window_ns
                ]
                cadences = on_candles if candle_ns else _cadences(recipe, window_ns, trades)
                self.distributions[_CADENCE] = CategoricalDistribution(cadences)
                self.defaults[_CADENCE] = on_candles[0] if candle_ns else recipe.interval
            for name in (
                recipe.features if isinstance(recipe.features, dict) and len(recipe.features) > 1 else ()
            ):
                self.distributions[_FEATURE + name] = CategoricalDistribution([True, False])
                self.defaults[_FEATURE + name] = True
        self.defaults = {name: self.defaults[name] for name in self.distributions}
        self.distributions = {n: _reaching(own, self.defaults[n]) for n, own in self.distributions.items()}

    def recipe_for(self, params: dict[str, Any]) -> BaseRecipe:
        recipe = self._recipe.with_settings(self._recipe.set | self.choices(params)["set"])
        if not isinstance(recipe, Recipe):
            return recipe
        features = recipe.features
        if isinstance(features, dict):
            features = {name: features[name] for name in self.choices(params)["features"]}
        return recipe.model_copy(
            update={"features": features, _CADENCE: params.get(_CADENCE, recipe.decision_interval)}
        )

    def choices(self, params: dict[str, Any]) -> dict[str, Any]:
        """For people, and short enough to type again. A trial that drops every feature keeps the first."""
        settings = {
            name: float(f"{round(value, 8):.2g}") if isinstance(value, float) else value
            for name, value in params.items()
            if name in _HYPERPARAMETERS
        }
        chosen: dict[str, Any] = {"set": settings} | (
            {_CADENCE: params[_CADENCE]} if _CADENCE in params else {}
        )
        if isinstance(features := getattr(self._recipe, "features", None), dict):
            chosen["features"] = [name for name in features if params.get(_FEATURE + name, True)] or [
                *features
            ][:1]
        return chosen


def _reaching(distribution: BaseDistribution, default: Any) -> BaseDistribution:
    """A task's default may lie outside the usual range, which then moves to have it at its end."""
    if isinstance(distribution, CategoricalDistribution) and default not in distribution.choices:
        return CategoricalDistribution([*distribution.choices, default])
    if isinstance(distribution, FloatDistribution) and distribution.step and default < distribution.low:
        low = default - 5 * distribution.step
        return FloatDistribution(low, low + distribution.high - distribution.low, step=distribution.step)
    return distribution


def _cadences(recipe: Recipe, window_ns: int, trades: int) -> Sequence[str]:
    """Those that leave a window enough decisions, and are not much quicker than its trades."""
    longest_ns = duration_ns(recipe.within, "--within") / _LEAST_AN_ORDER if recipe.within else math.inf
    lengths = {each: duration_ns(each, "a cadence") for each in dict.fromkeys((*CADENCES, recipe.interval))}
    return [
        each
        for each, length in lengths.items()
        if each == recipe.interval
        or (_LEAST_DECISIONS <= window_ns / length <= _MOST_A_PRINT * trades and length <= longest_ns)
    ]
