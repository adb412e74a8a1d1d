"""Whether a challenger earns more than its champion, by a test that may be looked at any time.

With S the sum of the differences of their PnL and V the sum of the squares, exp(bS - b²V/2) is a
supermartingale for each b, as long as a gain is no likelier than a loss of the same size (de la Peña, 1999).
So is a mean over many b, and by Ville's inequality that ever reaches 1/a with a chance of a at most.
"""

from dataclasses import dataclass

import numpy as np

from tapewise.venue.units import MINUTE_NS

PERIOD_NS = MINUTE_NS
FALSE_ALARM_RATE = 0.05
NEEDED = 1 / FALSE_ALARM_RATE
# Differences are shares of the opening equity, so these suit any account and any size of position.
_BETS = 2.0 ** np.arange(25)
_LARGEST_EXPONENT = 600.0


@dataclass
class Evidence:
    periods: int = 0
    total: float = 0.0
    squares: float = 0.0

    def add(self, difference: float) -> None:
        """One period's PnL of the challenger less the champion's, as a share of the opening equity."""
        self.periods += 1
        self.total += difference
        self.squares += difference * difference

    @property
    def strength(self) -> float:
        """An e-value: 1 at first, and `NEEDED` is enough."""
        exponents = _BETS * self.total - _BETS**2 * self.squares / 2
        return float(np.exp(np.minimum(exponents, _LARGEST_EXPONENT)).mean())

    @property
    def is_enough(self) -> bool:
        return self.strength >= NEEDED
