"""One seed: an exchange with random faults, three traders killed in turn, a recovery, and the verdict."""

import random
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

import tapewise as tw
from tapewise.replay.exchange.faults import FAULTS
from tapewise.replay.exchange.server import LocalExchange
from tapewise.replay.rules import instruments_of

from campaign.judge import HELD_BEFORE, violations
from campaign.stops import StopWatch
from campaign.trader import KILL_POINTS, TIMING, Life, hasten, limits_on, live
from support.exchange import ALL_VENUES, KEY, PASSWORD, PRESETS, SECRET, SPOT, client_of, until
from support.forks import forks
from support.live import journal_rows

_LIVES, _DEATHS = 3, (*KILL_POINTS, None)
_TRADES_A_SECOND = 150
_FAULT_EVERY_S = 0.3
_LONGEST_LIFE_S = 5.0
# Hedge mode only refuses a start, and a silent public stream only idles the trader for half a minute.
_FAULTS = sorted(FAULTS.keys() - {"hedge_mode", "silent_subscription", "stream_stall"})


@dataclass
class Outcome:
    seed: int
    venue: str
    violations: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)


async def run_seed(seed, folder, *, script=None, points=None, resends_blindly=False):
    """`script(exchange)` replaces the random faults, and then each trader lives until its point."""
    # Each point comes round in turn, and so does a kill at a random moment.
    turn, venue = seed // len(ALL_VENUES), ALL_VENUES[seed % len(ALL_VENUES)]
    points = points or [_DEATHS[(turn + number) % len(_DEATHS)] for number in range(_LIVES)]
    chance, outcome = random.Random(seed), Outcome(seed, venue)
    tape, stack = (
        tw.synthesize(trades=4_000, seed=seed, symbols=2),
        tw.VenueStack.from_venue(PRESETS[outcome.venue]),
    )
    rules = {
        i.symbol_id: {"tick_size": i.tick_size, "lot_size": i.lot_size, "min_notional": i.min_notional}
        for i in instruments_of(tape, stack.profile)
    }
    times = tape.trades["ts_ns"]
    # A switch that fires takes a stranger's orders with ours, so a seed has the one or the other.
    # With stops, Binance's switch is off.
    has_quick_switch = turn % 4 == 3
    limits = limits_on(venue, has_stops=not has_quick_switch)
    # No venue pays a tax in one currency on a fee in another, and OKX has no coin for fees.
    has_tax = turn % 3 == 0 and venue != SPOT
    left_out = {"foreign_order": has_quick_switch, "fee_currency": has_tax or venue == "okx"}
    faults = [name for name in _FAULTS if not left_out.get(name)]
    start_faults = script or (lambda exchange: exchange.faults.start_random(seed, _FAULT_EVERY_S, faults))
    folder.mkdir(parents=True)
    async with LocalExchange(tape, stack, api_key=KEY, api_secret=SECRET, rate_limits=False) as exchange:
        exchange.looping = True
        watch = StopWatch(exchange, has_stops="stop_loss_pct" in limits)
        if venue == SPOT:
            exchange.step(50)
            exchange.inject("coins", symbol="BTCUSDT", qty=HELD_BEFORE["BTCUSDT"])
        else:
            exchange.inject("named_events_only")
            exchange.inject("fee_tax", percent=18 * has_tax)
        exchange.play(float(_TRADES_A_SECOND * (times[-1] - times[0]) / 1e9 / len(times)))
        for number, point in enumerate(points):
            terms = seed * _LIVES + number, outcome.venue, exchange.url, str(folder), rules, limits
            life = Life(*terms, point, chance.randint(2, 3 if script else 16), resends_blindly)
            life = replace(life, dead_man_s=2) if has_quick_switch else life
            span_s = (250 if script else _LONGEST_LIFE_S) if point else chance.uniform(0.1, 2.5)
            await _live_and_die(exchange, life, span_s, start_faults, outcome)
        exchange.faults.clear()
        await _recover(exchange, venue, folder / "state", limits, watch)
        outcome.violations += [*violations(exchange, venue, folder / "state"), *watch.violations()]
        lost = journal_rows(folder / "state", "SELECT 1 FROM orders WHERE state = 'lost'")
        outcome.counts.update(
            orders=sum(not order.is_foreign for order in exchange.orders),
            fills=sum(fill.kind == "trade" for fill in exchange.fills),
            stops=sum(bool(order.stop_type) for order in exchange.orders),
            stops_fired=sum(bool(order.stop_type and order.filled) for order in exchange.orders),
            liquidations=any(fill.kind == "liquidation" for fill in exchange.fills),
            incomes=len(exchange._core.ledger.incomes),
            faults=sum(name in FAULTS for name in exchange.faults.log),
            never_arrived=len(lost),
        )
    log = (folder / "log").read_text()
    outcome.counts["unanswered"] = log.count("no answer to an order")
    outcome.violations += (
        f"the log shows {text}" for text in ("Traceback", KEY, SECRET, PASSWORD) if text in log
    )
    return outcome


async def _live_and_die(exchange, life, span_s, start_faults, outcome):
    trader, orders_before = forks().Process(target=live, args=(life,), daemon=True), len(exchange.orders)
    trader.start()
    try:
        # The first trader gets as far as an order before the faults begin, so that every seed trades.
        if not orders_before:
            await until(lambda: exchange.orders or not trader.is_alive(), 300)
            start_faults(exchange)
        deadline = time.monotonic() + span_s
        await until(lambda: time.monotonic() > deadline or not trader.is_alive(), 300)
        died_at = life.kill_point if not trader.is_alive() else "at a random moment"
    finally:
        trader.kill()
        await until(lambda: not trader.is_alive())
    if trader.exitcode == -signal.SIGKILL:
        outcome.counts[f"killed {died_at}"] += 1
    else:
        outcome.violations.append(f"a trader ended with code {trader.exitcode}")


async def _recover(exchange, venue, state, limits, watch):
    """A start with no strategy, and a clean stop."""
    registry = tw.SymbolRegistry()
    for name in limits["max_position"]:
        registry.add_symbol(venue, name)
    async with client_of(exchange, venue) as client:
        hasten(client)
        broker = tw.CcxtBroker(client, registry, state=state, limits=limits)
        broker._broker.timing = TIMING
        async with broker:
            connection = broker._broker.connection
            for order in list(connection.ledger.working.values()):
                if not order.is_protective:
                    connection.orders.cancel(order)

            def is_at_rest():
                is_busy = broker._broker.is_busy or connection._unfinished() or broker._broker.risk.doubts
                return not is_busy and not any(watch.unprotected())

            with suppress(TimeoutError):  # the verdict then says what is amiss
                await until(is_at_rest, 90)
            exchange.pause()
