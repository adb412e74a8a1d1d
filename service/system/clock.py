"""Time that a jump of the machine's clock cannot move."""

import time

from tapewise.venue.units import MS_NS, SECOND_NS

LONG_AGO_NS = -1  # when events that are history count as made: they are stale whatever the limit
_MAX_ROUND_TRIP_NS = 2 * SECOND_NS
_EPOCH_NS = time.time_ns() - time.monotonic_ns()


def steady_ns() -> int:
    """The wall clock as it was when the process began, and monotonic from there."""
    return _EPOCH_NS + time.monotonic_ns()


class VenueClock:
    """The venue's time: as last read, and monotonic from there."""

    def __init__(self) -> None:
        self.offset_ns = 0  # from the steady clock
        self.asked_ns = 0  # when it was last read; 0 if never

    def now_ns(self) -> int:
        return steady_ns() + self.offset_ns

    def now_ms(self) -> int:
        return self.now_ns() // MS_NS

    def set(self, venue_ms: int, asked_ns: int) -> None:
        """It errs toward the past, as venues refuse a request from the future. A slow reply tells little."""
        now_ns = steady_ns()
        if not self.asked_ns or now_ns - asked_ns < _MAX_ROUND_TRIP_NS:
            self.offset_ns, self.asked_ns = venue_ms * MS_NS - now_ns, asked_ns
