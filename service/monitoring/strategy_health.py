"""Notices a strategy that has stopped deciding, while the market goes on and its orders rest."""

from tapewise.service.engine.threaded_host import ThreadedStrategyHost
from tapewise.service.session import Session


def check_strategy(session: Session, max_lag_s: float, max_nan_s: float) -> None:
    """On a feed. A tape waits for a slow strategy, and its fills must not depend on the wall clock."""
    host, troubles = session.host, session.broker._troubles
    hang = (
        f"the strategy is over {max_lag_s:g} s behind the market, so it or its model hangs or is too slow. "
        "Flatten if the position cannot wait, then swap in a bundle, or fix it and start again"
    )
    nan = (
        f"the model has given nothing but NaN for over {max_nan_s:g} s. Flatten if the position cannot wait, "
        "then swap in a bundle, or fix the model or its inputs and start again"
    )
    troubles.set("hang", hang if isinstance(host, ThreadedStrategyHost) and host.lag_s > max_lag_s else None)
    troubles.set("NaN", nan if session.strategy._nan_s > max_nan_s else None)
