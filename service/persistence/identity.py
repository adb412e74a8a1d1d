"""What a run is made of, so that a journal is never continued with something else."""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tapewise.replay.tape import Tape
from tapewise.service.config import RunConfig
from tapewise.service.session import Session

Identity: TypeAlias = dict[str, Any]

STRATEGY_KEYS = "strategy", "params", "bundle"
SOURCE_KEY = "the strategy's source"
_HASHED = "tape", "params", "bundle"


def identity_of(session: Session, config: RunConfig) -> Identity:
    """Paths, addresses, speed and ports are no part of it. Params may hold secrets, so they are hashed."""
    blueprint, kind = session.stack._simulator.blueprint, type(session.strategy)
    source = getattr(sys.modules.get(kind.__module__), "__file__", None)
    is_users = source and not kind.__module__.startswith("tapewise.")
    limits = config.limits.model_dump(mode="json", exclude_none=True) if config.limits else {}
    venue = blueprint.profile.model_dump(mode="json", exclude_defaults=True) | {"equity": blueprint.equity}
    identity = {
        "tape": session.tape and _tape_digest(session.tape),
        "exchange": config.exchange and config.exchange.name + (" (demo)" if config.exchange.demo else ""),
        "exchange.book": config.exchange and config.exchange.book,
        "symbols": ", ".join(str(instrument.name) for instrument in session.runner.registry),
        "strategy": None if config.policy else kind.__qualname__,
        "params": config.params and digest(json.dumps(config.params, sort_keys=True, default=str).encode()),
        "bundle": config.policy and digest(config.policy.expanduser().read_bytes()),
        SOURCE_KEY: is_users and digest(Path(str(source)).read_bytes()),
        **{f"venue.{key}": value for key, value in venue.items()},
        **{f"limits.{key}": value for key, value in limits.items()},
    }
    return {key: value for key, value in identity.items() if value or key.startswith("venue.")}


def differences(earlier: Identity, now: Identity) -> dict[str, str]:
    """In words, by key."""
    found = {}
    for key in earlier | now:
        before, after = earlier.get(key, "unset"), now.get(key, "unset")
        if before != after:
            is_plain = key not in (*_HASHED, SOURCE_KEY) and len(f"{before}{after}") < 100
            found[key] = f"{key} was {before}, and is now {after}" if is_plain else f"{key} has changed"
    return found


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _tape_digest(tape: Tape) -> str:
    whole = hashlib.sha256(repr([(i, s.tick_size, s.lot_size) for i, s in tape.symbols.items()]).encode())
    whole.update(tape.funding.tobytes())
    for batch in tape.batches():
        whole.update(np.ascontiguousarray(batch).view(np.uint8).data)
    return whole.hexdigest()
