"""Going on from a bundle. What shapes its policy stays, and a flag that says otherwise is refused."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.observation_builder import ObservationBuilder
from tapewise.strategies.tasks.kinds import ExecuteTask
from tapewise.strategies.tasks.sizes import quantity_worth
from tapewise.training.envs.rebuilding import bundle_options
from tapewise.training.learning.hyperparameters import (
    OF_CONTINUOUS_ACTIONS,
    names_for,
    refuse_for_discrete_actions,
)
from tapewise.training.learning.recipe import BaseRecipe, Recipe
from tapewise.training.learning.task_options import REJECT_PENALTY_SHARE, options_for
from tapewise.venue.errors import InputError
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SCALE, duration_ns

_OF_THE_DATA = ("episode_steps",)  # what suited other data may be refused on this


def recipe_from(bundle: Bundle, asked: BaseRecipe) -> BaseRecipe:
    """`asked`, with the bundle's network. Hyperparameters that it leaves out are the bundle's too."""
    if asked.learner != "native":
        raise InputError("--from needs the native learner, and so ppo")
    manifest, arrays = bundle._manifest, bundle._arrays
    *hidden, last = manifest.activations or ("onnx",)
    stack = arrays.get("stack.0", np.full((1, 1), np.nan))
    is_plain = manifest.input_layers in ((), ("stack",)) and np.isnan(stack).all() and not manifest.cells
    if not (is_plain and last == "none" and set(hidden) in ({"relu"}, {"tanh"})):
        raise InputError("--from takes a plain network, as ppo and dqn make, and the bundle's is not one")
    network = {"hidden": [len(arrays[f"bias.{i}"]) for i in range(len(hidden))], "activation": hidden[0]}
    for name in (name for name, own in network.items() if asked.set.get(name, own) != own):
        raise InputError(f"--set {name} cannot change with --from: the bundle has {network[name]}")
    stated = {name: getattr(asked, name) for name in asked.model_fields_set}
    _refuse_changes(stated, {"history": len(stack)} | manifest.fixed_flags())
    is_ours, names = manifest.training.get("learner") == "native", set(names_for("ppo")) - {*_OF_THE_DATA}
    if manifest.is_discrete or asked.is_always_discrete:
        refuse_for_discrete_actions(asked.set)
        names -= OF_CONTINUOUS_ACTIONS
    inherited = {name: value for name, value in manifest.training.items() if is_ours and name in names}
    if isinstance(asked, Recipe):
        asked = _with_task_of(bundle, asked)
    return asked.with_settings(inherited | asked.set | network).model_copy(update={"history": len(stack)})


def _with_task_of(bundle: Bundle, asked: Recipe) -> Recipe:
    task = bundle._manifest.settings.task
    order = (
        {"quantity": task.quantity, "within": f"{task.within_ns}ns"} if isinstance(task, ExecuteTask) else {}
    )
    recipe = asked.model_copy(
        update={"task": task.name, "shared": bundle._manifest.settings.is_shared or None} | order
    )
    recipe.check_task()
    return recipe


def options_from(bundle: Bundle, recipe: Recipe, tape: Tape, stack: VenueStack) -> dict[str, Any]:
    """For the envs. The size of its positions and its reward may change."""
    if recipe.symbols and recipe.symbol_ids(tape) != bundle.symbol_ids:
        raise InputError("--symbol cannot change with --from: leave it out, or train afresh")
    options = bundle_options(bundle)
    prices = {i: tape._survey[i].first_price / SCALE for i in bundle.symbol_ids}
    if recipe.task == "portfolio":
        if recipe.position_value:
            raise InputError(
                "--position-value cannot change a portfolio with --from: leave it out, or train afresh"
            )
        return options | {
            "reward": recipe.reward or bundle._manifest.settings.reward,
            "reject_penalty": REJECT_PENALTY_SHARE * recipe.value_a_symbol(stack, len(prices)),
        }
    if value := recipe.position_value:
        lots = options["lot_size"]
        sizes = {i: quantity_worth(value, price, lots[i]) for i, price in prices.items() if price}
        options |= _resized(bundle, options["max_position"] | sizes)
    value = value or max(options["max_position"][i] * price for i, price in prices.items())
    options |= {
        "reward": recipe.reward or bundle._manifest.settings.reward,
        "reject_penalty": REJECT_PENALTY_SHARE * value,
    }
    if recipe.task == "position":
        return options
    penalty = {} if recipe.inventory_penalty is None else {"inventory_penalty": recipe.inventory_penalty}
    return options | options_for(
        {i: task.model_copy(update=penalty) for i, task in options["task"].items()}, prices
    )


def _resized(bundle: Bundle, sizes: dict[int, float]) -> dict[str, Any]:
    if bundle._given_builder:
        raise InputError("--position-value cannot be given with --from for a bundle that has a builder")
    builders = {}
    for symbol_id, symbol in bundle._manifest.settings.symbols.items():
        resized = symbol.observation.model_copy(update={"max_position": sizes[symbol_id]})
        builders[symbol_id] = ObservationBuilder(**dict(resized))
    return {"max_position": sizes, "qty": sizes[bundle.symbol_ids[0]], "observation_builder": builders}


def _refuse_changes(stated: dict[str, Any], own: Mapping[str, Any]) -> None:
    for name in stated.keys() & {"decision_interval", "within"}:
        stated[name] = duration_ns(stated[name], f"--{name.replace('_', '-')}")
    for name in (name for name, value in own.items() if stated.get(name, value) != value):
        raise InputError(
            f"--{name.replace('_', '-')} differs from the bundle's, and cannot change with --from: "
            "leave it out, or train afresh"
        )
