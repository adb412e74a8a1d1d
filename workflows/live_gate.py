"""Steps the local exchange in lockstep with a real ccxt client, and sets the fills beside the env's."""

import asyncio
import dataclasses
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from typing import Any

import numpy as np

from tapewise.replay.exchange.core import served_profile
from tapewise.replay.exchange.server import LocalExchange
from tapewise.replay.rules import instruments_of
from tapewise.replay.source import Progress, no_progress
from tapewise.replay.tape import Tape
from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.base.limiter import Budget, RateLimiter
from tapewise.service.adapters.clients import gateway_for, new_client
from tapewise.service.adapters.registry import tested_venues
from tapewise.service.assembly.run import Run, register
from tapewise.service.config import Margin, default_config
from tapewise.service.control.loaded import LoadedStrategy
from tapewise.service.data.feed import Feed
from tapewise.service.data.feed_source import FeedSource
from tapewise.service.data.tape import TapeSource
from tapewise.service.engine.bus import Batch, EventBus
from tapewise.service.execution.live.broker import LiveBroker
from tapewise.service.execution.live.timing import Timing
from tapewise.service.node import run_to_end
from tapewise.service.risk.limits import RiskLimits
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.formulas.sources import watched_ids
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.policy import Model
from tapewise.training.envs.streamed import StreamedEnv
from tapewise.venue.errors import RunError
from tapewise.venue.events import Kind
from tapewise.venue.instruments import SymbolRegistry
from tapewise.venue.messages import Report
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import MS_NS
from tapewise.workflows.gate import gate_tape, gate_trials, play_env, policy_for
from tapewise.workflows.parity import DecisionLog, Side, run_in_own_loop, verdict

_SYNTHETIC_TRADES = 3_000
# Every chore that runs by the wall clock is put off, since the tape's clock has nothing to do with it.
_NO_CHORES = Timing(
    reconcile_s=1e6, retry_s=1e6, upkeep_s=1e6, dead_man_s=1e6, stop_s=0.0, stops_wait_for_trades=True
)
# These act in event time in the env, but a client meets them in wall-clock time, so they cannot agree.
_NO_WALL_CLOCK_RULES = {"rate_limits": (), "outages": (), "report_latency_ms": 0.0}


def run_live_gate(
    new_stack: Callable[[], VenueStack],
    tape: Tape | None = None,
    max_decay: float = 0.0,
    progress: Progress = no_progress,
    bundle: Bundle | None = None,
) -> dict[str, Any]:
    """A bundle must already have the tape's symbol ids."""

    def new_plain_stack() -> VenueStack:
        stack = new_stack()
        return VenueStack(
            served_profile(stack.profile).model_copy(update=_NO_WALL_CLOCK_RULES), 1, stack.account().equity()
        )

    tape = _in_milliseconds(tape or gate_tape(bundle, _SYNTHETIC_TRADES))
    trials = list(gate_trials(tape, new_plain_stack, bundle))
    runs: list[dict[str, Any]] = []
    for trial in trials:
        name, env, model = trial.name, trial.env, trial.model
        in_env = play_env(env, model)
        trained = in_env.side(_floored(in_env.fills()))
        for venue in (venues := tested_venues(is_spot=new_stack().profile.market == "spot")):
            progress(len(runs), len(trials) * len(venues))
            traded = run_in_own_loop(_trade(env, model, tape, new_plain_stack(), venue))
            runs.append({"policy": name, "exchange": venue} | verdict(trained, traded, max_decay, "live"))
    return {
        "passed": not any(run["faults"] for run in runs),
        "live_decay": max(run["decay"] for run in runs),
        "live_fills": sum(run["live"]["fills"] for run in runs),
        "live_runs": runs,
    }


async def _trade(env: StreamedEnv, model: Model, tape: Tape, stack: VenueStack, venue: str) -> Side:
    """Through the node that `run --live` builds, up to the row on which the env stopped."""
    instruments = [
        dataclasses.replace(instrument, name=f"COIN{instrument.symbol_id}USDT")
        for instrument in env._settings.instruments()
    ]

    formulas = env._settings.formulas()
    watched = watched_ids(formulas, env._feed.all_names, "the tape") if formulas else []
    listed = instruments + [
        dataclasses.replace(each, name=f"COIN{each.symbol_id}USDT")
        for each in instruments_of(tape, stack.profile)
        if each.symbol_id in watched and each.symbol_id not in env._symbol_ids
    ]

    async def load(resources: AsyncExitStack) -> list[LoadedStrategy]:
        return [LoadedStrategy.of(policy_for(model, env))]

    async with AsyncExitStack() as resources:
        exchange = LocalExchange(tape, stack, instruments=listed, rate_limits=False)
        await resources.enter_async_context(exchange)
        client = await resources.enter_async_context(
            _client_of(exchange, venue, apiKey="gate", secret="gate", password="gate")
        )
        gateway = gateway_for(client, allow_untested=False, limiter=RateLimiter(Budget(10**9, 1)))
        gateway.rest.send_in_order()
        registry = register(SymbolRegistry(), instruments, venue)
        margin = Margin() if gateway.capabilities.is_spot else Margin(margin_mode=stack.profile.margin_mode)
        broker = LiveBroker(registry, EventBus(), gateway, RiskLimits(), margin=margin, keeps_fills=True)
        broker.timing = _NO_CHORES

        listener = await resources.enter_async_context(_client_of(exchange, venue))
        feed = Feed(listener, {i.symbol_id: str(i.name) for i in listed}, mark=False, max_age_s=None)
        source = _Lockstep(feed, broker, exchange, tape, env.rows_played)
        broker.bus.decisions.subscribe((log := DecisionLog(stack._simulator.equity_at_mark)).add)
        await run_to_end(Run(default_config(), source, broker, stack, load))
    if (doubt := broker.risk.reason) and not stack.liquidation().liquidations_count():
        raise RunError(f"the broker fell out of sync with the local exchange: {doubt}")
    return log.side(_floored(broker.fills))


class _Lockstep(FeedSource):
    """It moves the exchange on only when the node has dealt with all that came before."""

    is_realtime = False

    def __init__(
        self, feed: Feed, broker: LiveBroker, exchange: LocalExchange, tape: Tape, rows: int
    ) -> None:
        super().__init__(feed, broker.bus, broker.risk.troubles, default_config().max_data_age_s)
        self._broker, self._exchange, self._rows_left = broker, exchange, rows
        self._undispatched = self._reports_published = 0
        self._tape = TapeSource(tape)
        broker.bus.dispatched.subscribe(self._count)

    @property
    def symbol_names(self) -> Mapping[int, str | None]:
        return self._tape.symbol_names

    def give_past(self, host: StrategyHost, rows_done: int, bus: EventBus) -> None:
        """With no history, as in the env."""
        self._tape.give_past(host, rows_done, bus)

    async def batches(self) -> AsyncIterator[Batch]:
        while True:
            rows = self._exchange.step()
            await self._settle()
            self._rows_left -= len(rows)
            if self._rows_left <= 0 or not len(rows):
                return  # the env does not act on its last row
            # Book and mark rows come straight from the tape, as a venue sends them in another form.
            if rows["kind"][0] == Kind.TRADE.value:
                await self._exchange.delivered()
                rows = self.feed.drain()
            self._undispatched = len(rows)
            yield Batch(rows)
            await self._settle()

    def _count(self, batch: Batch) -> None:
        self._undispatched -= len(batch.events)

    async def _settle(self) -> None:
        """Until every event is dispatched, every request answered, and every report with the strategy."""
        exchange = self._exchange
        while (
            self._undispatched
            or self._broker.is_busy
            or exchange._reports_published > self._reports_published
        ):
            if exchange._reports_published > self._reports_published:
                self._reports_published = exchange._reports_published
                await exchange.delivered()
            await asyncio.sleep(0)


def _client_of(exchange: LocalExchange, venue: str, **keys: str) -> Client:
    return new_client(venue, url=exchange.url, config={"timeout_on_exit": 0, **keys})


def _in_milliseconds(tape: Tape) -> Tape:
    events, funding = np.array(tape.events), np.array(tape.funding)
    for rows in (events, funding):
        rows["ts_ns"] -= rows["ts_ns"] % MS_NS
    return Tape.from_events(events, tape.symbols, funding, tape.prints)


def _floored(fills: Iterable[Report]) -> list[Report]:
    """With a book, an order fills as it arrives, which need not be on a whole millisecond."""
    return [fill._replace(ts_ns=fill.ts_ns - fill.ts_ns % MS_NS) for fill in fills]
