"""How often the broker does its chores, and how long it waits for a venue to catch up. In seconds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    reconcile_s: float = 15.0
    retry_s: float = 1.0  # between two looks at anything that is unsettled
    lag_s: float = 5.0  # how far a venue's lists may lag behind its matching
    vanish_s: float = 120.0  # how long an order that the venue knew may go missing
    income_s: float = 120.0  # how late a venue may list a payment
    max_wait_s: float = 10.0  # how long an order may wait for a blocked event loop, and still be sent
    upkeep_s: float = 600.0  # the listen key, the clock and the symbols' rules
    dead_man_s: float = 120.0
    start_s: float = 60.0  # to reach the venue, and then to reconcile each hundred symbols
    stop_s: float = 20.0
    max_backoff_s: float = 30.0
    stops_wait_for_trades: bool = False  # as in the simulator, which has no moment between two events
