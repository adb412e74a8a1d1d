"""Notices a strategy that has stopped deciding, while the market goes on and its orders rest."""

from tapewise.service.control.roster import Roster
from tapewise.service.execution.broker import VenueBroker


def check_strategies(roster: Roster, broker: VenueBroker, max_lag_s: float, max_nan_s: float) -> None:
    """On a feed. A tape waits for a slow strategy, and its fills must not depend on the wall clock."""
    hang = (
        f"the strategy is over {max_lag_s:g} s behind the market, so it or its model hangs or is too slow. "
        "Flatten if the position cannot wait, then swap in a bundle, or fix it and start again"
    )
    nan = (
        f"the model has given nothing but NaN for over {max_nan_s:g} s. Flatten if the position cannot wait, "
        "then swap in a bundle, or fix the model or its inputs and start again"
    )
    for each in roster:
        found = {"hang": hang * (each.host.lag_s > max_lag_s), "NaN": nan * (each.host.nan_s > max_nan_s)}
        for subject, why in found.items():
            if len(roster) == 1:
                broker.risk.troubles.set(subject, why or None)
            else:  # it restricts only this one
                each.troubles.set(subject, f"{each.name}: {why}" if why else None)
