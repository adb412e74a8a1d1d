"""A session as a process: on uvloop, with logs and metrics, until the tape ends or a signal comes."""

import asyncio
import signal
import time
from contextlib import AsyncExitStack
from typing import Any

import structlog
import uvloop

from tapewise.replay.rules import instruments_of
from tapewise.replay.source import Progress, no_progress
from tapewise.replay.tape import Tape
from tapewise.service.config import RunConfig
from tapewise.service.control.tokens import VARIABLE, advertising, new_token, stated_token
from tapewise.service.engine.loading import load_strategy
from tapewise.service.session import PaperSession, Session
from tapewise.service.supervisor import Supervisor
from tapewise.service.system.logs import configure_logs
from tapewise.strategies.bars.policy import PAPER_ONLY
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import fit_to_tape, instruments_of_bundle
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.stack import VenueStack

_HEARTBEAT_S = 10.0
_log = structlog.get_logger()


def open_session(config: RunConfig, is_live: bool = False, accept: int | None = None) -> Session:
    """`accept` is the number of a restriction to lift."""
    _check_mode(config, is_live, accept)
    bundle = Bundle._read(config.policy) if config.policy else None
    session = _new_session(config, bundle, is_live)
    session.accept, session.bundle = accept, bundle
    return session


def _new_session(config: RunConfig, bundle: Bundle | None, is_live: bool) -> Session:
    if config.bars:
        from tapewise.service.bar_session import BarSession  # it brings polars

        return BarSession(config, bundle)
    if is_live and bundle and bundle._is_for_bars:
        raise InputError(PAPER_ONLY)
    if config.tape is None:
        from tapewise.service.feed_session import FeedSession, LiveSession  # they bring ccxt

        return LiveSession(config, bundle) if is_live else FeedSession(config, bundle)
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
    has_tape, has_exchange = bool(config.tape or config.bars), config.exchange is not None
    for is_wrong, message in (
        (
            is_live and not has_exchange,
            "--live needs an exchange: pass --exchange, or set it in a config file",
        ),
        (
            not (has_tape or has_exchange),
            "no tape to run on: pass --tape, --bars, or --exchange for a live feed",
        ),
        (config.bars and (config.tape or has_exchange), "give bars, a tape or an exchange: only one"),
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
        (
            accept is not None and not config.state,
            "--accept lifts a restriction in a journal, and needs --state",
        ),
    ):
        if is_wrong:
            raise InputError(message)


def run_session(session: Session, config: RunConfig, progress: Progress = no_progress) -> dict[str, Any]:
    """Return the summary. Its `stopped_by` is the signal's name, or None if the tape ended."""
    configure_logs(config.log_level, config.log_format)
    return uvloop.run(_serve(session, config, progress))


async def _serve(session: Session, config: RunConfig, progress: Progress) -> dict[str, Any]:
    own_token = None if config.port is None else stated_token()
    token = own_token or (new_token() if config.state and config.port is not None else None)
    supervisor = Supervisor(session, config, progress, can_be_controlled=token is not None)
    signals: list[str] = []
    began: float | None = None
    url: str | None = None

    def stop(name: str) -> None:
        signals.append(name)
        trading.cancel()

    def advertise() -> None:
        """Only once the journal is ours, since the folder may be another run's."""
        if config.state and url:
            try:
                resources.enter_context(
                    advertising(config.state.expanduser(), url, None if own_token else token)
                )
            except OSError as error:
                _log.error(f"commands need --url {url} and {VARIABLE}", why=f"cannot write: {error.strerror}")

    def announce() -> None:
        nonlocal began
        began, symbols = time.monotonic(), [instrument.name for instrument in session.runner.registry]
        facts = {"page": f"{url}/", "metrics": f"{url}/metrics"} if url else {}
        _log.info("started", symbols=symbols, venue=session.venue_name, **facts)

    # They close outside the task that a signal cancels, so a second signal cannot cut the closing short.
    async with AsyncExitStack() as resources:
        if config.webhook:
            from tapewise.service.monitoring.webhook import (
                Webhook,  # it brings aiohttp, which is slow to load
            )

            webhook = Webhook(config.webhook, config.title(session.is_live))
            supervisor.webhook = await resources.enter_async_context(webhook)
        if config.port is not None:
            from tapewise.service.monitoring.server import serving

            url = await resources.enter_async_context(serving(supervisor, config.host, config.port, token))
        supervisor.on_opened, supervisor.on_started = advertise, announce
        trading = asyncio.create_task(supervisor.run(resources))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop, number.name)
        while not (await asyncio.wait([trading], timeout=_HEARTBEAT_S))[0]:
            if began is not None:
                _log_figures("running", session)
        if failure := (not trading.cancelled() and trading.exception()) or supervisor.failure:
            _log.debug("failed", exc_info=failure)
            if supervisor.webhook:
                cause = failure if isinstance(failure, InputError | RunError) else type(failure).__name__
                supervisor.webhook.post("stopped", f"the run has stopped: {cause}")
            raise failure
    if failure := supervisor.failure or supervisor.strategy_failure:
        raise failure
    if began is None:
        raise RunError(f"stopped by {signals[0]} before trading began")
    _log_figures(f"stopped by {signals[0]}" if signals else "reached the end of the tape", session)
    return supervisor.summary() | {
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
