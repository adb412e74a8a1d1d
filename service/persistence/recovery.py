"""Opens a state folder: checks that it is this run's, and puts the run back where it stopped."""

import json
import warnings
from pathlib import Path

import numpy as np
import structlog

from tapewise.service.config import RunConfig
from tapewise.service.control.swap import take_over_account
from tapewise.service.engine.event_loop import blaming_strategy
from tapewise.service.engine.threaded_host import ThreadedStrategyHost
from tapewise.service.execution.paper import PaperBroker
from tapewise.service.persistence.codec import pack, unpack
from tapewise.service.persistence.identity import SOURCE_KEY, STRATEGY_KEYS, Identity, differences
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Account, Checkpoint, Note, Run
from tapewise.service.persistence.schema import Row
from tapewise.service.persistence.snapshot import State, restore_host, restore_paper
from tapewise.service.session import Session
from tapewise.service.system.clock import steady_ns
from tapewise.venue.errors import InputError

_log = structlog.get_logger()


def claim(
    journal: Journal, session: Session, config: RunConfig, identity: Identity, state: State | None
) -> None:
    """Check that it is this run's journal. What a changed live run cannot use is taken out of `state`."""
    is_live = session.is_live
    if not is_live and journal.find(Account):
        raise InputError(f"{journal.name} is the journal of a live run: add --live, or choose another folder")
    run = journal.find(Run)
    rows: list[Row] = []
    if run and state:
        earlier = json.loads(run.identity)
        if state["swapped"] and identity.get("bundle") == state["swapped"]:  # the config has followed a swap
            earlier = {
                key: value for key, value in earlier.items() if key not in (*STRATEGY_KEYS, SOURCE_KEY)
            }
            earlier["bundle"] = state["swapped"]
        changes = differences(earlier, identity)
        if not is_live and (refused := [text for key, text in changes.items() if key != SOURCE_KEY]):
            raise InputError(
                f"{config.state} holds a different run: {'; '.join(refused)}. "
                "Go back to its settings, or choose a new state folder"
            )
        if changes:
            _log.warning(text := f"changed since the last start: {'; '.join(changes.values())}")
            rows.append(Note(steady_ns(), text))
        if changes.keys() & {*STRATEGY_KEYS, "symbols"}:
            state |= {"strategy": np.empty(0, np.uint8), "swapped": None, "last_trades": {}, "warm_up": {}}
            summary = journal.select(Checkpoint)[0].summary
            rows.append(Checkpoint(summary, pack(state)))  # or a crash could leave it under the new name
    profile = session.stack.profile.model_dump_json(exclude_defaults=True)
    run = Run(is_live, config.title(is_live), json.dumps(identity), profile)
    (journal.save if is_live else journal.save_or_raise)(run, *rows)  # a live run halts, and can be flattened


async def restore(session: Session, state: State) -> None:
    """`on_start` runs first, to set the strategy up. On paper, the checkpoint then replaces what it sent."""
    host, strategy, broker = session.host, session.strategy, session.broker
    kept = unpack(bytes(state["strategy"])) if len(state["strategy"]) else None
    with blaming_strategy():
        session.runner.start()
    if isinstance(broker, PaperBroker):
        if isinstance(host, ThreadedStrategyHost) and host.is_behind:
            await host.caught_up.wait()
        restore_paper(session, broker, state["paper"])
        if kept and state["is_exact"]:
            restore_host(host, kept)
        else:
            _log.warning("the strategy was behind at the last checkpoint, so it has missed some events")
            host.open_orders.clear()
            take_over_account(session, strategy, host)
    else:
        session.tally.trades = session.resumed_at_trade = state["trades"]
        if kept:
            host.trader.opening_wallet = float(kept["trader"]["opening_wallet"])
    if kept and kept["own"] is not None:
        with blaming_strategy():
            host.call(strategy.set_state, kept["own"])
    elif kept:
        name = type(strategy).__name__
        message = (
            f"{name} keeps no state, so it starts afresh. To go on exactly, give it get_state and set_state"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)


def swapped_bundle_path(folder: Path, digest: str) -> Path:
    return folder / f"swapped-{digest[:12]}.bundle"


def read_checkpoint(journal: Journal) -> State | None:
    checkpoint = journal.find(Checkpoint)
    if not (checkpoint and checkpoint.state):
        return None
    state: State = unpack(checkpoint.state)
    return state | {"trades": json.loads(checkpoint.summary).get("trades", 0)}
