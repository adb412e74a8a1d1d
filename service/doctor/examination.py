"""Runs the checks in order. One that needs a check that did not pass is left out, and says so."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, NamedTuple

import uvloop

from tapewise.service.adapters.base.rest import CountryBlocked, KeyRefused
from tapewise.service.adapters.clients import keyless_gateway_for
from tapewise.service.assembly.strategies import read_bundles
from tapewise.service.config import RunConfig
from tapewise.service.data.exchange_setup import ExchangeSetup
from tapewise.service.doctor import account, exchange, limits, machine, streams, trial_order
from tapewise.service.doctor.capture import Capture
from tapewise.service.doctor.findings import (
    CheckStatus,
    Finding,
    Findings,
    combined,
    failed,
    from_message,
    warning,
)
from tapewise.service.doctor.subject import Subject
from tapewise.service.engine.loading import check_bundle
from tapewise.service.execution.live.opening import refusal_and_remedy
from tapewise.service.system.keys import read_keys
from tapewise.service.system.logs import configure_logs
from tapewise.service.system.signals import until_signal
from tapewise.venue.errors import InputError, RunError

_NETWORK = "Check exchange.url, exchange.hostname, and this machine's network and proxy"
_REPORT = "Try again. If it lasts, report it with a --capture"


class Check(NamedTuple):
    name: str
    find: Callable[[Subject], Findings]
    needs: tuple[str, ...]
    usual_remedy: str  # for an error that names none
    patience_s: float | None = 30.0


_CHECKS = (
    Check("address", exchange.check_address, (), _NETWORK),
    Check("clock", exchange.check_clock, ("address",), _REPORT),
    Check("symbols", exchange.check_symbols, ("address",), "Correct --symbol or exchange.symbols"),
    Check("rules", exchange.check_rules, ("symbols",), "Correct the strategy, or retrain the bundle"),
    Check("key", account.check_key, ("address",), _REPORT),
    Check("key_rights", account.check_key_rights, ("key",), _REPORT),
    Check("account", account.check_account, ("key", "symbols"), _REPORT),
    Check("leverage", account.check_leverage, ("key", "symbols"), _REPORT),
    Check("market_stream", streams.check_market_stream, ("symbols",), streams.WEBSOCKET_REMEDY, 120.0),
    Check("account_stream", streams.check_account_stream, ("key",), streams.WEBSOCKET_REMEDY),
    Check("disk", machine.check_disk, (), "Choose another folder"),
    Check("journal", machine.check_state, ("symbols",), "Choose another state folder"),
    Check("control", machine.check_control, (), "Choose another --port"),
    Check("settings", machine.check_settings, (), "Correct the config"),
    Check("limits", limits.check_limits, (), "Correct the limits"),
)
# It keeps its own time, so that no timeout can cut its cancel short.
_TEST_ORDER = Check("test_order", trial_order.check_test_order, ("account", "account_stream"), _REPORT, None)


def examine(
    config: RunConfig,
    *,
    is_live: bool = False,
    accept: int | None = None,
    test_order: bool = False,
    capture: Path | None = None,
    on_check: Callable[[dict[str, str]], None] = lambda check: None,
) -> dict[str, Any]:
    """Return `passed` and `checks`."""
    if config.tape or config.bars or config.speed or not config.exchange:
        raise InputError("doctor checks a run on an exchange: pass --exchange, and no tape, bars or speed")
    config.check_what_trades()
    configure_logs(config.log_level, config.log_format)
    run = _subject_of(config, is_live, accept)
    replies, checks = Capture(run.gateway.rest), []

    def note(name: str, finding: Finding) -> None:
        checks.append({"name": name, **finding._asdict()})
        on_check(checks[-1])

    # Only the first signal counts, so that a test order is still cancelled.
    if uvloop.run(until_signal(_run_checks(run, (*_CHECKS, _TEST_ORDER) if test_order else _CHECKS, note))):
        raise RunError("stopped by a signal")
    if capture:
        replies.save(capture, run.market_names, checks)
    return {"passed": all(check["status"] != CheckStatus.FAILED for check in checks), "checks": checks}


def _subject_of(config: RunConfig, is_live: bool, accept: int | None) -> Subject:
    bundles = read_bundles(config, is_live=True)
    for own in (own for own in config.listed_strategies if own.policy):
        check_bundle(bundles[own.name], str(own.policy))
    setup, keys, no_keys = ExchangeSetup(config, bundles), {}, None
    feed_client = setup.new_client()
    try:
        keys = read_keys(feed_client.needs_password)
    except InputError as error:
        no_keys = str(error)
    gateway = keyless_gateway_for(setup.new_client(**keys), setup.exchange.allow_untested)
    feed = setup.new_feed(feed_client, gateway.rest.limiter)
    return Subject(setup, gateway, feed_client, feed, is_live, accept, no_keys)


async def _run_checks(run: Subject, checks: tuple[Check, ...], note: Callable[[str, Finding], None]) -> None:
    async with AsyncExitStack() as resources:
        for client in (run.gateway.exchange, run.feed_client):
            resources.push_async_callback(client.close)
            resources.enter_context(run.gateway.rest.governing(client))
        causes: dict[str, str] = {}  # for each check that did not pass, the one that failed
        for check in checks:
            if cause := next((causes[name] for name in check.needs if name in causes), None):
                causes[check.name] = cause
                note(check.name, warning("not checked", f"Fix the {cause.replace('_', ' ')} first"))
                continue
            finding = await _finding_of(check, run)
            if finding.status == CheckStatus.FAILED:
                causes[check.name] = check.name
            note(check.name, finding)


async def _finding_of(check: Check, run: Subject) -> Finding:
    rest, found = run.gateway.rest, []
    try:
        async with asyncio.timeout(check.patience_s):
            async for finding in check.find(run):
                found.append(finding)
    except (KeyRefused, CountryBlocked) as refusal:
        found.append(failed(*refusal_and_remedy(run.gateway, refusal)))
    except (InputError, RunError) as error:
        found.append(from_message(CheckStatus.FAILED, rest.without_secrets(str(error)), check.usual_remedy))
    except Exception as error:
        if pause_s := rest.limiter.pause_left_s:
            remedy = "Wait, and stop other programs that call it from here"
            found.append(failed(f"the exchange has shut this address out for {pause_s:.0f} s", remedy))
        else:
            why = "no answer came in time" if isinstance(error, TimeoutError) else rest.describe(error)
            found.append(failed(f"a call to {run.gateway.identity} failed: {why}", check.usual_remedy))
    return combined(found)
