"""Warnings that a policy cannot trade, or never did."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tapewise.replay.bars.bars import Bars
from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.collapse import COLLAPSED_FACT
from tapewise.strategies.settings import PolicySettings
from tapewise.strategies.tasks.kinds import PortfolioTask
from tapewise.strategies.tasks.parent_order import most_value
from tapewise.venue.formatting import amount
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SCALE

_NOTABLE_EXCESS = 1.5


def warn_of_sizes(settings: PolicySettings, tape: Tape, stack: VenueStack, value: float | None) -> None:
    """At the tape's first prices. `value` is what a largest position was asked to be worth."""
    equity, profile = stack.account().equity(), stack.profile
    most = most_value(profile, equity)
    for symbol_id, symbol in settings.symbols.items():
        name, rules = tape.symbols[symbol_id].name or f"symbol {symbol_id}", symbol.action
        price = tape._survey[symbol_id].first_price / SCALE
        lot, largest = (rules.lot_size or 0) * price, rules.max_position * price
        if isinstance(symbol.task, PortfolioTask):
            largest = symbol.task.max_weight * equity
        if (least := max(lot, rules.min_notional or 0)) > most:
            _warn(
                f"the policy cannot trade {name}: its smallest order is worth {amount(least, '')}, and an "
                f"account of {amount(equity, '')} can hold {amount(most, '')}. Raise --equity"
            )
        elif largest < least:
            _warn(
                f"the policy cannot trade {name}: its largest position is worth {amount(largest, '')}, and "
                f"the venue's smallest order {amount(least, '')}. Raise --position-value or --equity"
            )
        elif lot > _NOTABLE_EXCESS * (value or equity):
            asked = amount(value or equity, "")
            _warn(f"one lot of {name} is worth {amount(lot, '')}, so no position can be as small as {asked}")


def warn_of_dear_shares(bars: Bars, cash: float) -> None:
    lowest = np.nanmin(bars.close, axis=0, initial=np.inf).tolist()
    for name, price in zip(bars.names, lowest, strict=True):
        if cash < price < np.inf:
            _warn(
                f"the policy cannot trade {name or 'the asset'}: on bars it buys whole units, one costs "
                f"{amount(price, '')} or more, and the account has {amount(cash, '')}. Raise --equity"
            )


def cautions_after(facts: Mapping[str, Any]) -> Iterator[str]:
    if not facts["validation_fills"]:
        yield (
            "the policy never traded on the validation data. Unless a warning above says that it cannot, it "
            "found nothing that pays its costs: try more data, steps or features, or a slower cadence"
        )
    elif facts[COLLAPSED_FACT]:
        yield "on the validation data it asks for only one position: try more data, steps or features"


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=3)
