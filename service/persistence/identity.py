"""What a run is made of, so that a journal is never continued with something else."""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import structlog

from tapewise.service.config import RunConfig
from tapewise.service.persistence.codec import pack
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Account, Checkpoint, Note, RunRecord
from tapewise.service.persistence.schema import Row
from tapewise.service.system.clock import steady_ns
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.weights import weights_digest
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import SymbolRegistry
from tapewise.venue.stack import VenueStack, simulator_of

Identity: TypeAlias = dict[str, Any]

_MODEL_KEY = "the strategy's bundle"
_STRATEGY_KEYS = "strategy", "params", "bundle", _MODEL_KEY
_SOURCE_KEY = "the strategy's source"
_BUILDER_KEY = "the builder's source"
_HASHED = "tape", "params", "bundle", _MODEL_KEY, _SOURCE_KEY, _BUILDER_KEY
_log = structlog.get_logger()


def identity_of(
    config: RunConfig,
    strategy: Strategy,
    registry: SymbolRegistry,
    stack: VenueStack,
    tape_digest: str | None,
    builder_digest: str | None,
) -> Identity:
    """Paths, addresses, speed and ports are no part of it. Params may hold secrets, so they are hashed."""
    blueprint, kind = simulator_of(stack).blueprint, type(strategy)
    source = getattr(sys.modules.get(kind.__module__), "__file__", None)
    is_users = source and not kind.__module__.startswith("tapewise.")
    limits = config.limits.model_dump(mode="json", exclude_none=True) if config.limits else {}
    venue = blueprint.profile.model_dump(mode="json", exclude_defaults=True) | {"equity": blueprint.equity}
    model = None if config.policy else getattr(strategy, "model", None)
    identity = {
        "tape": tape_digest,
        "exchange": config.exchange and config.exchange.name + (" (demo)" if config.exchange.demo else ""),
        "exchange.book": config.exchange and config.exchange.book,
        "symbols": ", ".join(str(instrument.name) for instrument in registry),
        "strategy": None if config.policy else kind.__qualname__,
        "algorithm": config.algorithm,
        "params": config.params and digest(json.dumps(config.params, sort_keys=True, default=str).encode()),
        "bundle": config.policy and digest(config.policy.expanduser().read_bytes()),
        _MODEL_KEY: isinstance(model, Bundle) and weights_digest(model),
        _SOURCE_KEY: is_users and digest(Path(str(source)).read_bytes()),
        _BUILDER_KEY: builder_digest,
        **{f"venue.{key}": value for key, value in venue.items()},
        **{f"limits.{key}": value for key, value in limits.items()},
    }
    return {key: value for key, value in identity.items() if value or key.startswith("venue.")}


def claim(journal: Journal, run: RunRecord, state: dict[str, Any] | None) -> None:
    """Check that it is this run's journal. What a changed live run cannot use is taken out of `state`."""
    if not run.is_live and journal.find(Account):
        raise InputError(f"{journal.name} is the journal of a live run: add --live, or choose another folder")
    rows: list[Row] = []
    if (last := journal.find(RunRecord)) and state:
        changes = _differences(json.loads(last.identity), json.loads(run.identity), state["swapped"])
        if not run.is_live and (refused := [text for key, text in changes.items() if key != _SOURCE_KEY]):
            raise InputError(
                f"{Path(journal.name).parent} holds a different run: {'; '.join(refused)}. "
                "Go back to its settings, or choose a new state folder"
            )
        if changes:
            _log.warning(text := f"changed since the last start: {'; '.join(changes.values())}")
            rows.append(Note(steady_ns(), text))
        if changes.keys() & {*_STRATEGY_KEYS, "symbols"}:
            state["swapped"] = None
        if changes.keys() & {*_STRATEGY_KEYS, "symbols", _BUILDER_KEY}:
            state |= {"strategy": np.empty(0, np.uint8), "last_trades": {}, "warm_up": {}}
            summary = journal.select(Checkpoint)[0].summary
            rows.append(Checkpoint(summary, pack(state)))  # or a crash could leave it under the new name
    (journal.save if run.is_live else journal.save_or_raise)(
        run, *rows
    )  # a live run halts, and can be flattened


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _differences(earlier: Identity, now: Identity, swapped: str | None) -> dict[str, str]:
    """In words, by key."""
    if swapped and now.get("bundle") == swapped:  # the config has followed a swap
        kept = {key: value for key, value in earlier.items() if key not in (*_STRATEGY_KEYS, _SOURCE_KEY)}
        earlier = kept | {"bundle": swapped}
        if _BUILDER_KEY not in now:  # that bundle needs none
            earlier.pop(_BUILDER_KEY, None)
    if _MODEL_KEY not in earlier:  # release 0.1.0 did not note it
        now = {key: value for key, value in now.items() if key != _MODEL_KEY}
    found = {}
    for key in earlier | now:
        before, after = earlier.get(key, "unset"), now.get(key, "unset")
        if before != after:
            is_plain = key not in _HASHED and len(f"{before}{after}") < 100
            found[key] = f"{key} was {before}, and is now {after}" if is_plain else f"{key} has changed"
    return found
