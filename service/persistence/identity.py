"""What a run is made of, so that a journal is never continued with something else."""

import hashlib
import json
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import structlog

from tapewise.service.config import MAIN, RunConfig, StrategyConfig
from tapewise.service.engine.makers import StrategyMaker
from tapewise.service.persistence.codec import pack
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Account, Checkpoint, Note, RunRecord
from tapewise.service.persistence.schema import Row
from tapewise.service.risk.limits import RiskLimits
from tapewise.service.system.clock import steady_ns
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.weights import weights_digest
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import SymbolRegistry, plain_name
from tapewise.venue.stack import VenueStack, simulator_of

Identity: TypeAlias = dict[str, Any]

_MODEL_KEY = "the strategy's bundle"
_STRATEGY_KEYS = "strategy", "params", "bundle", _MODEL_KEY
_SOURCE_KEY = "the strategy's source"
_BUILDER_KEY = "the builder's source"
_SYMBOLS_KEY = "own symbols"
_HASHED = "tape", "params", "bundle", _MODEL_KEY, _SOURCE_KEY, _BUILDER_KEY
_log = structlog.get_logger()


def identity_of(
    config: RunConfig,
    strategies: Mapping[str, Identity],
    registry: SymbolRegistry,
    stack: VenueStack,
    tape_digest: str | None,
) -> Identity:
    """Paths, addresses, speed, ports and challengers are no part of it."""
    blueprint = simulator_of(stack).blueprint
    venue = blueprint.profile.model_dump(mode="json", exclude_defaults=True) | {"equity": blueprint.equity}
    identity = {
        "tape": tape_digest,
        "exchange": config.exchange and config.exchange.name + (" (demo)" if config.exchange.demo else ""),
        "exchange.book": config.exchange and config.exchange.book,
        "symbols": ", ".join(str(instrument.name) for instrument in registry),
        "algorithm": config.algorithm,
        **{_key_of(name, key): value for name, own in strategies.items() for key, value in own.items()},
        **{f"venue.{key}": value for key, value in venue.items()},
        **{f"limits.{key}": value for key, value in _stated(config.limits).items()},
    }
    return {key: value for key, value in identity.items() if value or key.startswith("venue.")}


def strategy_identity(
    config: StrategyConfig, strategy: Strategy, maker: StrategyMaker, builder_digest: str | None
) -> Identity:
    """Params may hold secrets, so they are hashed."""
    kind = type(strategy)
    source = getattr(sys.modules.get(kind.__module__), "__file__", None)
    is_users = source and not kind.__module__.startswith("tapewise.")
    model = None if config.policy else getattr(strategy, "model", None)
    return {
        "strategy": None if config.policy else kind.__qualname__,
        "params": config.params and digest(json.dumps(config.params, sort_keys=True, default=str).encode()),
        "bundle": config.policy and maker.digest,
        _MODEL_KEY: isinstance(model, Bundle) and weights_digest(model),
        _SOURCE_KEY: is_users and digest(Path(str(source)).read_bytes()),
        _BUILDER_KEY: builder_digest,
        _SYMBOLS_KEY: ", ".join(sorted(map(plain_name, config.symbols))),
        **{f"own limits.{key}": value for key, value in _stated(config.limits).items()},
    }


def claim(journal: Journal, run: RunRecord, state: dict[str, Any] | None) -> None:
    """Check that it is this run's journal. What a changed live run cannot use is taken out of `state`."""
    if not run.is_live and journal.find(Account):
        raise InputError(f"{journal.name} is the journal of a live run: add --live, or choose another folder")
    rows: list[Row] = []
    if (last := journal.find(RunRecord)) and state:
        changes = _differences(json.loads(last.identity), json.loads(run.identity), state["strategies"])
        refused = [text for key, text in changes.items() if not key.endswith(_SOURCE_KEY)]
        if refused and not run.is_live:
            raise InputError(
                f"{Path(journal.name).parent} holds a different run: {'; '.join(refused)}. "
                "Go back to its settings, or choose a new state folder"
            )
        if changes:
            _log.warning(text := f"changed since the last start: {'; '.join(changes.values())}")
            rows.append(Note(steady_ns(), text))
        if _forget_changed(state, changes):
            summary = journal.select(Checkpoint)[0].summary
            rows.append(Checkpoint(summary, pack(state)))  # or a crash could leave it under the new name
    (journal.save if run.is_live else journal.save_or_raise)(
        run, *rows
    )  # a live run halts, and can be flattened


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _key_of(name: str, key: str) -> str:
    return key if name == MAIN else f"{name}: {key}"


def _stated(limits: RiskLimits | None) -> dict[str, Any]:
    return limits.model_dump(mode="json", exclude_none=True) if limits else {}


def _forget_changed(state: dict[str, Any], changes: Collection[str]) -> bool:
    """A pause and a restriction stay. Return whether any strategy starts afresh."""
    afresh = 0
    for name, saved in state["strategies"].items():
        # Another strategy's symbols say nothing of what this one is to trade, but they move its ids.
        keys = (*_STRATEGY_KEYS, _SYMBOLS_KEY, "symbols")
        is_other = any(_key_of(name, key) in changes for key in keys)
        if is_other:
            saved |= {"name": name, "maker": None}
        if is_other or "symbols" in changes or _key_of(name, _BUILDER_KEY) in changes:
            if saved["contest"] and saved["contest"]["challengers"]:
                _log.warning(f"{name} starts afresh, and so loses the challengers that commands gave it")
            saved |= {"state": {"packed": np.empty(0, np.uint8), "is_exact": False}, "contest": None}
            afresh += 1
    if afresh and afresh == len(state["strategies"]):
        state |= {"last_trades": {}, "warm_up": {}}
    return afresh > 0


def _differences(earlier: Identity, now: Identity, strategies: Mapping[str, Any]) -> dict[str, str]:
    """In words, by key."""
    for name, saved in strategies.items():
        bundle, builder, model = (_key_of(name, key) for key in ("bundle", _BUILDER_KEY, _MODEL_KEY))
        if saved["maker"] and now.get(bundle) == saved["maker"]["digest"]:  # the config has followed a swap
            for key in (*_STRATEGY_KEYS, _SOURCE_KEY):
                earlier.pop(_key_of(name, key), None)
            earlier[bundle] = now[bundle]
            if builder not in now:  # that bundle needs none
                earlier.pop(builder, None)
        if model not in earlier:  # release 0.1.0 did not note it
            now.pop(model, None)
    found = {}
    for key in earlier | now:
        before, after = earlier.get(key, "unset"), now.get(key, "unset")
        if before != after:
            is_plain = not key.endswith(_HASHED) and len(f"{before}{after}") < 100
            found[key] = f"{key} was {before}, and is now {after}" if is_plain else f"{key} has changed"
    return found
