"""What a policy needs when it meets a real venue: that venue's rules, and the orders of an earlier run."""

import warnings
from collections.abc import Sequence

from tapewise.strategies.engine.state import NO_SLOT, Trader, symbol_index
from tapewise.strategies.engine.tracker import track
from tapewise.strategies.settings import ActionSettings, PolicySettings
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument, step_units
from tapewise.venue.messages import Request, can_rest, is_stop

RULES = "tick_size", "lot_size", "min_notional"


def is_finer(rule: str, own: float, venues: float) -> bool:
    """Whether the venue would refuse some orders that keep to our own rule."""
    if rule == "min_notional" or not own:
        return own < venues
    return step_units(own, rule) % step_units(venues, rule) > 0


def within_venue_rules(settings: PolicySettings, listed: Sequence[Instrument]) -> PolicySettings:
    symbols = {}
    for instrument in listed:
        symbol = settings.symbols[instrument.symbol_id]
        symbols[instrument.symbol_id] = symbol.model_copy(
            update={"action": _fitted(symbol.action, instrument)}
        )
    return settings.model_copy(update={"symbols": symbols})


def track_recovered(trader: Trader, order: Request) -> bool:
    """Return whether there was room. Its offset is not known, so the next decision replaces it."""
    if is_stop(order.type):
        return False
    symbol = trader.symbols[symbol_index(trader, order.symbol_id)]
    slot: int | None = NO_SLOT
    if can_rest(order.type, order.tif):
        taken = {symbol.tracked[index].slot for index in range(symbol.order_count)}
        slot = next((free for free in range(symbol.rules.slots) if free not in taken), None)
    if symbol.order_count == len(symbol.tracked):
        return False
    track(symbol, order, symbol.rules.max_offset + 1, NO_SLOT if slot is None else slot)
    return slot is not None


def _fitted(action: ActionSettings, listed: Instrument) -> ActionSettings:
    taken = {}
    for rule in RULES:
        own, venues = getattr(action, rule), getattr(listed, rule)
        if not venues:
            continue
        if own is None:
            taken[rule] = venues
        elif is_finer(rule, own, venues):
            raise InputError(
                f"the policy was trained with {rule} {own:g}, but {listed.name} has {venues:g} on "
                f"{listed.exchange}, so the venue would refuse its orders: retrain with the venue's rules"
            )
    if taken:
        rules = " and ".join(f"{rule} {value:g}" for rule, value in taken.items())
        warnings.warn(
            f"the policy takes {rules} for {listed.name} from {listed.exchange}. It was trained without, so "
            "its orders can differ from training: retrain with the venue's rules",
            RuntimeWarning,
            stacklevel=2,
        )
    return ActionSettings.checked(**dict(action) | taken)
