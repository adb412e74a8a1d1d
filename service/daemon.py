"""A paper session as a process: on uvloop, with logs and metrics, until the tape ends or a signal comes."""

import asyncio
import signal
import time
from contextlib import AsyncExitStack, suppress
from typing import Any

import structlog
import uvloop

from tapewise.replay.rules import instruments_of
from tapewise.replay.source import Progress, no_progress
from tapewise.replay.tape import Tape
from tapewise.service.bus import DEFAULT_MAX_QUEUE_EVENTS
from tapewise.service.config import RunConfig
from tapewise.service.loading import load_strategy
from tapewise.service.logs import configure_logs
from tapewise.service.session import PaperSession
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import fit_to_tape, instruments_of_bundle
from tapewise.strategies.engine import calls as trader_calls
from tapewise.venue.compiler.functions import load_all
from tapewise.venue.engine import calls as venue_calls
from tapewise.venue.errors import InputError
from tapewise.venue.stack import VenueStack

_HEARTBEAT_S = 10.0
_log = structlog.get_logger()


def open_session(config: RunConfig) -> PaperSession:
    if config.tape is None:
        raise InputError("no tape to run on: pass --tape, or set `tape` in the config file")
    if config.policy is not None:
        if config.strategy is not None:
            raise InputError("give a strategy or a policy, not both")
        bundle, tape = Bundle.load(config.policy), Tape.open(config.tape)
        stack = config.venue.new_stack(bundle.stack())
        bundle = fit_to_tape(bundle, tape, stack.profile, config.allow_mismatch)
        return bundle_session(bundle, tape, stack, config.max_queue_events)
    if config.strategy is None:
        raise InputError(
            "no strategy to run: pass --strategy (try momentum) or --policy, or set one in a config file"
        )
    stack, tape = config.venue.new_stack(), Tape.open(config.tape)
    instruments = instruments_of(tape, stack.profile)
    strategy = load_strategy(config.strategy, [i.symbol_id for i in instruments], config.params)
    return PaperSession(tape, instruments, strategy, stack, config.max_queue_events)


def bundle_session(
    bundle: Bundle, tape: Tape, stack: VenueStack, max_queue_events: int = DEFAULT_MAX_QUEUE_EVENTS
) -> PaperSession:
    return PaperSession(tape, instruments_of_bundle(bundle), bundle.policy(), stack, max_queue_events)


def run_session(session: PaperSession, config: RunConfig, progress: Progress = no_progress) -> dict[str, Any]:
    """Return the summary. Its `stopped_by` is the signal's name, or None if the tape ended."""
    configure_logs(config.log_level, config.log_format)
    load_all(venue_calls)
    load_all(trader_calls)
    return uvloop.run(_serve(session, config, progress))


async def _serve(session: PaperSession, config: RunConfig, progress: Progress) -> dict[str, Any]:
    signals: list[str] = []

    def stop(name: str) -> None:
        signals.append(name)
        trading.cancel()

    def on_progress() -> None:
        session.stack._simulator.forget_fills()  # the summary has counted them, and a long run must not grow
        progress(session.tally.trades, session.tape.trade_count)

    async with AsyncExitStack() as resources:
        facts = {}
        if config.port is not None:
            from tapewise.service.metrics import serving_metrics  # brings aiohttp, which is slow to load

            facts["metrics"] = await resources.enter_async_context(
                serving_metrics(session, config.host, config.port)
            )
        began = time.monotonic()
        trading = asyncio.create_task(session.run(config.speed, on_progress))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop, number.name)
        symbols = [instrument.name for instrument in session.runner.registry]
        _log.info("started", symbols=symbols, venue=session.stack.venue_name(), **facts)
        while not (await asyncio.wait([trading], timeout=_HEARTBEAT_S))[0]:
            _log_figures("running", session)
        if not trading.cancelled() and trading.exception():
            _log.debug("failed", exc_info=trading.exception())
        with suppress(asyncio.CancelledError):
            trading.result()
    _log_figures(f"stopped by {signals[0]}" if signals else "reached the end of the tape", session)
    return session.summary() | {
        "seconds": time.monotonic() - began,
        "stopped_by": signals[0] if signals else None,
    }


def _log_figures(event: str, session: PaperSession) -> None:
    summary = session.summary()
    _log.info(
        event, trades=summary["trades"], fills=summary["fills"], equity=round(summary["equity_at_mark"], 2)
    )
