"""Looks through the wrappers of Gymnasium and Stable-Baselines3, and imports neither."""

from typing import Any


def layers_of(env: Any) -> list[Any]:
    """From the outermost wrapper to the env. Of a list of envs, it follows the first."""
    layers = [env]
    while (inside := envs_in(layers[-1])) and not any(inside[0] is layer for layer in layers):
        layers.append(inside[0])
    return layers


def envs_in(wrapper: Any) -> list[Any]:
    own = getattr(wrapper, "__dict__", {})  # getattr would reach through to a wrapper further in
    inside = own["envs"] if isinstance(own.get("envs"), list) else [own.get("venv", own.get("env"))]
    return [env for env in inside if hasattr(type(env), "step")]


def training_layers(model: Any) -> list[Any]:
    """Those of the env that a Stable-Baselines3 model holds. One that was loaded may hold none."""
    env = model.get_env() if is_sb3(model) else None
    return [] if env is None else layers_of(env)


def is_sb3(model: Any) -> bool:
    return is_a(model, "BaseAlgorithm")


def is_a(thing: Any, *class_names: str) -> bool:
    return any(kind.__name__ in class_names for kind in type(thing).__mro__)


def has_lost_vec_normalize(model: Any) -> bool:
    """An on-policy model keeps an unnormalised observation only behind a VecNormalize, and saves it."""
    return (
        is_a(model, "OnPolicyAlgorithm")
        and model._last_original_obs is not None
        and (model.get_env() is None or model._last_obs is None)
        and model.get_vec_normalize_env() is None
    )
