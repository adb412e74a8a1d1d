"""From any env of ours, and a model trained on it, to a strategy."""

from typing import Any

from tapewise.strategies import policy as ticks
from tapewise.strategies.bars.policy import BarPolicy
from tapewise.strategies.policy import Model, RLPolicy
from tapewise.training.stocks.setup import StockSetup


def policy_from_env(model: Model, env: Any, *, deterministic: bool = True) -> RLPolicy | BarPolicy:
    """With every setting of the env, single or batched, so that none can be forgotten."""
    stocks = stock_env_in(env)
    if stocks is None:
        return ticks.policy_from_env(model, env, deterministic=deterministic)
    return BarPolicy(
        model, stocks._settings, dict(enumerate(stocks.tickers, 1)), stocks._costs, deterministic
    )


def stock_env_in(env: Any) -> StockSetup | None:
    """Under Gymnasium's wrappers, and Stable-Baselines3's."""
    inner = getattr(env, "unwrapped", env)
    inner = inner.envs[0].unwrapped if hasattr(inner, "envs") else getattr(inner, "env", inner)
    return inner if isinstance(inner, StockSetup) else None
