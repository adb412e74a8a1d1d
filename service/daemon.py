"""A session as a process: on uvloop, with logs and metrics, until the tape ends or a signal comes."""

import asyncio
import signal
import time
import warnings
from contextlib import AsyncExitStack, suppress
from typing import Any

import structlog
import uvloop

from tapewise.replay.rules import instruments_of
from tapewise.replay.source import Progress, no_progress
from tapewise.replay.tape import Tape
from tapewise.service.config import RunConfig
from tapewise.service.loading import load_strategy
from tapewise.service.logs import configure_logs
from tapewise.service.session import PaperSession, Session
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import fit_to_tape, instruments_of_bundle
from tapewise.strategies.engine import calls as trader_calls
from tapewise.strategies.strategy import Strategy
from tapewise.venue.compiler.functions import load_all
from tapewise.venue.engine import calls as venue_calls
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.stack import VenueStack

_HEARTBEAT_S = 10.0
_log = structlog.get_logger()


def open_session(config: RunConfig, is_live: bool = False, accept: int | None = None) -> Session:
    """`accept` is the number of a restriction to lift."""
    _check_mode(config, is_live, accept)
    bundle = Bundle.load(config.policy) if config.policy else None
    if config.tape is None:
        from tapewise.service.feed_session import FeedSession, LiveSession  # they bring ccxt

        return LiveSession(config, bundle, accept) if is_live else FeedSession(config, bundle)
    stack, tape = config.venue.new_stack(bundle.stack() if bundle else None), Tape.open(config.tape)
    strategy: Strategy
    if bundle:
        bundle = fit_to_tape(bundle, tape, stack.profile, config.allow_mismatch)
        instruments, strategy = instruments_of_bundle(bundle), bundle.policy()
    else:
        instruments = instruments_of(tape, stack.profile)
        strategy = load_strategy(str(config.strategy), [i.symbol_id for i in instruments], config.params)
    return PaperSession(tape, instruments, strategy, stack, config.max_queue_events, config.limits)


def bundle_session(bundle: Bundle, tape: Tape, stack: VenueStack) -> PaperSession:
    return PaperSession(tape, instruments_of_bundle(bundle), bundle.policy(), stack)


def _check_mode(config: RunConfig, is_live: bool, accept: int | None) -> None:
    has_tape, has_exchange = config.tape is not None, config.exchange is not None
    for is_wrong, message in (
        (
            is_live and not has_exchange,
            "--live needs an exchange: pass --exchange, or set it in a config file",
        ),
        (not (has_tape or has_exchange), "no tape to run on: pass --tape, or --exchange for a live feed"),
        (has_tape and has_exchange, "give a tape or an exchange, not both"),
        (config.strategy and config.policy, "give a strategy or a policy, not both"),
        (
            not (config.strategy or config.policy),
            "no strategy to run: pass --strategy (try momentum) or --policy, or set one in a config file",
        ),
        (has_tape and config.record, "only a feed is recorded, and this run reads a tape"),
        (has_exchange and config.speed, "a speed paces a tape, and this run reads a feed"),
        (
            is_live and not config.state,
            "--live needs --state DIR: the journal there is how a restart recovers",
        ),
        (accept is not None and not is_live, "--accept lifts a restriction of a live run, and needs --live"),
    ):
        if is_wrong:
            raise InputError(message)
    if config.state and not is_live:
        warnings.warn("this is a paper run, which keeps no state. Real orders need --live", stacklevel=3)


def run_session(session: Session, config: RunConfig, progress: Progress = no_progress) -> dict[str, Any]:
    """Return the summary. Its `stopped_by` is the signal's name, or None if the tape ended."""
    configure_logs(config.log_level, config.log_format)
    load_all(venue_calls)
    load_all(trader_calls)
    return uvloop.run(_serve(session, config, progress))


async def _serve(session: Session, config: RunConfig, progress: Progress) -> dict[str, Any]:
    signals: list[str] = []
    began: float | None = None

    def stop(name: str) -> None:
        signals.append(name)
        trading.cancel()

    def on_progress() -> None:
        session.broker._forget_fills()  # the tally has counted them
        progress(session.tally.trades, session.trade_count)

    async def trade() -> None:
        nonlocal began
        await session.open(resources)
        facts = {}
        if config.port is not None:
            from tapewise.service.metrics import serving_metrics  # brings aiohttp, which is slow to load

            serving = serving_metrics(session, config.host, config.port)
            facts["metrics"] = await resources.enter_async_context(serving)
        began, symbols = time.monotonic(), [instrument.name for instrument in session.runner.registry]
        _log.info("started", symbols=symbols, venue=session.venue_name, **facts)
        await session.run(config.speed, on_progress)

    # They close outside the task that a signal cancels, so a second signal cannot cut the closing short.
    async with AsyncExitStack() as resources:
        trading = asyncio.create_task(trade())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop, number.name)
        while not (await asyncio.wait([trading], timeout=_HEARTBEAT_S))[0]:
            if began is not None:
                _log_figures("running", session)
        if not trading.cancelled() and trading.exception():
            _log.debug("failed", exc_info=trading.exception())
        with suppress(asyncio.CancelledError):
            trading.result()
    if began is None:
        raise RunError(f"stopped by {signals[0]} before trading began")
    _log_figures(f"stopped by {signals[0]}" if signals else "reached the end of the tape", session)
    return session.summary() | {
        "seconds": time.monotonic() - began,
        "stopped_by": signals[0] if signals else None,
    }


def _log_figures(event: str, session: Session) -> None:
    summary = session.summary()
    facts = {name: summary[name] for name in ("trades", "fills")} | {
        "equity": round(summary["equity_at_mark"], 2)
    }
    risk = {name: summary[name] for name in ("risk_state", "risk_reason") if summary["risk_reason"]}
    _log.info(event, **facts, **risk)
