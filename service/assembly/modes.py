"""Chooses the kind of run that a config asks for."""

from dataclasses import replace

from tapewise.service.assembly.recorded import recorded_run
from tapewise.service.assembly.run import Run
from tapewise.service.assembly.strategies import read_bundles
from tapewise.service.config import RunConfig
from tapewise.venue.errors import InputError


def plan_run(config: RunConfig, is_live: bool = False, accept: int | None = None) -> Run:
    """It dials nothing yet. `accept` is the number of a restriction to lift."""
    _check_mode(config, is_live, accept)
    bundles = read_bundles(config, is_live)
    plan = recorded_run
    if config.exchange:
        from tapewise.service.assembly.exchange import feed_run, live_run  # they bring ccxt

        plan = live_run if is_live else feed_run
    return replace(plan(config, bundles), unchecked_bundles=bundles, accept=accept)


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
        (
            config.order and not config.has_strategy,
            "nothing to work the order: give a bundle of --task execute, or --algorithm twap",
        ),
        (
            not config.has_strategy,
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
    config.check_what_trades()
