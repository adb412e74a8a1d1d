"""Notices a strategy that has stopped deciding, while the market goes on and its orders rest."""

from tapewise.service.engine.engine import Engine


def check_strategies(engine: Engine, max_lag_s: float, max_nan_s: float) -> None:
    """On a feed. A tape waits for a slow strategy, and its fills must not depend on the wall clock."""
    hang = (
        f"the strategy is over {max_lag_s:g} s behind the market, so it or its model hangs or is too slow. "
        "Flatten if the position cannot wait, then swap in a bundle, or fix it and start again"
    )
    nan = (
        f"the model has given nothing but NaN for over {max_nan_s:g} s. Flatten if the position cannot wait, "
        "then swap in a bundle, or fix the model or its inputs and start again"
    )
    troubles = engine.broker.risk.troubles
    troubles.set("hang", hang if any(host.lag_s > max_lag_s for host in engine.hosts) else None)
    troubles.set("NaN", nan if any(host.nan_s > max_nan_s for host in engine.hosts) else None)
