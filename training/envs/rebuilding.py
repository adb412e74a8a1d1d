"""Envs that take their settings from a bundle, or from a tape and a venue."""

from collections.abc import Mapping, Sequence
from typing import Any

from tapewise.replay.rules import instruments_of
from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.formulas.files import read_features
from tapewise.strategies.observation_builder import ObservationBuilder
from tapewise.strategies.settings import PolicySettings
from tapewise.strategies.tasks.kinds import Task
from tapewise.strategies.tasks.sizes import quantity_worth
from tapewise.training.envs.options import PER_SYMBOL
from tapewise.training.envs.streamed import StreamedEnv
from tapewise.venue.errors import InputError
from tapewise.venue.profile import VenueProfile
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SCALE


def tape_options(tape: Tape, symbol_ids: Sequence[int], is_keyed: bool) -> dict[str, Any]:
    if is_keyed:
        return {"tapes": dict.fromkeys(symbol_ids, tape), "flatten_actions": True}
    return {"tape": tape, "symbol_id": symbol_ids[0]}


def rule_options(
    tape: Tape, symbol_ids: Sequence[int], profile: VenueProfile, notional: float
) -> dict[str, Any]:
    """The command line's rules, and a largest position that is worth `notional` at the first price."""
    options: dict[str, Any] = {name: {} for name in PER_SYMBOL}
    for instrument in (i for i in instruments_of(tape, profile) if i.symbol_id in symbol_ids):
        if not (first_price := tape._survey[instrument.symbol_id].first_price):
            raise InputError(f"symbol {instrument.name} has no trades in this part of the tape")
        size = quantity_worth(notional, first_price / SCALE, instrument.lot_size)
        for name in PER_SYMBOL:
            options[name][instrument.symbol_id] = getattr(instrument, name, size)
    return options


def history_option(options: Mapping[str, Any], earlier: Tape | None) -> dict[str, Any]:
    """For an env with these options on the tape that follows `earlier`. Only formulas take a history."""
    builder = options.get("observation_builder")
    builder = next(iter(builder.values())) if isinstance(builder, Mapping) else builder
    features = getattr(builder, "features", options.get("features", "prices"))
    return {"history": earlier} if isinstance(read_features(features).features, dict) else {}


def env_for_bundle(
    bundle: Bundle, tape: Tape, stack: VenueStack, earlier: Tape | None = None, has_builder: bool = True
) -> StreamedEnv:
    """The bundle must already have the tape's symbol ids. Its formulas warm up on any `earlier` tape."""
    options = bundle_options(bundle, has_builder)
    source = tape_options(tape, bundle.symbol_ids, bundle._manifest.settings.is_keyed)
    return StreamedEnv.from_venue_stack(stack, **source, **options, **history_option(options, earlier))


def bundle_options(bundle: Bundle, has_builder: bool = True) -> dict[str, Any]:
    settings, custom = bundle._manifest.settings, bundle._builders() if has_builder else {}
    actions = {i: symbol.action for i, symbol in settings.symbols.items()}
    first = actions[bundle.symbol_ids[0]]
    default = {i: ObservationBuilder(**dict(symbol.observation)) for i, symbol in settings.symbols.items()}
    return {name: {i: getattr(action, name) for i, action in actions.items()} for name in PER_SYMBOL} | {
        "observation_builder": custom or default,
        "features": default[bundle.symbol_ids[0]].features,
        "n_open_slots": default[bundle.symbol_ids[0]].n_open_slots,
        "action_mode": "continuous" if first.qty is None else "discrete",
        "qty": first.qty or first.max_position,
        "max_price_offset_ticks": first.max_price_offset_ticks,
        "reference_price": first.reference_price,
        "task": tasks_of(settings),
        "shared": settings.is_shared,
        "stop_loss_pct": settings.stop_loss_pct,
        **settings.cadence,
    }


def tasks_of(settings: PolicySettings) -> dict[int, Task]:
    return {i: symbol.task for i, symbol in settings.symbols.items()}
