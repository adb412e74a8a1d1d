"""Steps the local exchange in lockstep with a real ccxt client, and sets the fills beside the env's."""

import asyncio
import dataclasses
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any

import numpy as np
import uvloop

from tapewise.replay.exchange.server import LocalExchange
from tapewise.replay.source import Progress, no_progress
from tapewise.replay.tape import Tape
from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.base.limiter import Budget, RateLimiter
from tapewise.service.adapters.clients import new_client
from tapewise.service.adapters.registry import tested_venues
from tapewise.service.data.feed import Feed
from tapewise.service.engine.runner import Runner
from tapewise.service.execution.live.broker import CcxtBroker
from tapewise.service.execution.live.timing import Timing
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.policy import Model, policy_from_env
from tapewise.training.envs.single import FloxTradingEnv
from tapewise.venue.errors import RunError
from tapewise.venue.events import Kind
from tapewise.venue.instruments import SymbolRegistry
from tapewise.venue.messages import Report
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import MS_NS
from tapewise.workflows.gate import gate_tape, gate_trials, play_env
from tapewise.workflows.parity import RecordingModel, Side, verdict

_SYNTHETIC_TRADES = 3_000
# Every chore that runs by the wall clock is put off, since the tape's clock has nothing to do with it.
_NO_CHORES = Timing(reconcile_s=1e6, retry_s=1e6, upkeep_s=1e6, dead_man_s=1e6, stop_s=0.0)
# These act in event time in the env, but a client meets them in wall-clock time, so they cannot be in step.
_PLAIN_WIRE = {"rate_limits": (), "outages": (), "report_latency_ms": 0.0}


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
        return VenueStack(stack.profile.model_copy(update=_PLAIN_WIRE), 1, stack.account().equity())

    tape = _in_milliseconds(tape or gate_tape(bundle, _SYNTHETIC_TRADES))
    trials = list(gate_trials(tape, new_plain_stack, bundle))
    runs: list[dict[str, Any]] = []
    for name, env, model in trials:
        in_env = play_env(env, model)
        trained = in_env.side(_floored(in_env.fills()))
        for venue in tested_venues():
            progress(len(runs), len(trials) * len(tested_venues()))
            traded = uvloop.run(_trade(env, model, tape, new_plain_stack(), venue))
            runs.append({"policy": name, "exchange": venue} | verdict(trained, traded, max_decay, "live"))
    return {
        "passed": not any(run["faults"] for run in runs),
        "live_decay": max(run["decay"] for run in runs),
        "live_fills": sum(run["live"]["fills"] for run in runs),
        "live_runs": runs,
    }


async def _trade(env: FloxTradingEnv, model: Model, tape: Tape, stack: VenueStack, venue: str) -> Side:
    """Up to the row on which the env stopped."""
    instruments = [
        dataclasses.replace(instrument, name=f"COIN{instrument.symbol_id}USDT")
        for instrument in env._settings.instruments()
    ]
    async with AsyncExitStack() as resources:
        exchange = LocalExchange(tape, stack, instruments=instruments, rate_limits=False)
        await resources.enter_async_context(exchange)
        client = await resources.enter_async_context(
            _client_of(exchange, venue, apiKey="gate", secret="gate")
        )
        _send_in_order(client)
        names = {instrument.symbol_id: str(instrument.name) for instrument in instruments}
        listener = await resources.enter_async_context(_client_of(exchange, venue))
        feed = await resources.enter_async_context(Feed(listener, names, mark=False, max_age_s=None))
        broker = _lockstep_broker(client, names)
        await resources.enter_async_context(broker)
        witness = RecordingModel(model, stack)
        runner = Runner(broker.registry, broker)
        runner.add_strategy(policy_from_env(witness, env))
        runner.start()

        rows_left, published = env._episode.cursor, 0
        while True:
            rows = exchange.step()
            published = await _settle(exchange, broker, published)
            if (rows_left := rows_left - len(rows)) <= 0 or not len(rows):
                break  # the env does not act on its last row
            # Book and mark rows come straight from the tape, as a venue sends them in another form.
            if rows["kind"][0] == Kind.TRADE.value:
                await exchange.delivered()
                rows = feed.drain()
            runner._show_batch(rows)
            published = await _settle(exchange, broker, published)

        side, doubt = witness.side(_floored(broker._fills)), broker.risk_reason
        if doubt and not stack.liquidation().liquidations_count():
            raise RunError(f"the broker lost step with the local exchange: {doubt}")
    return side


async def _settle(exchange: LocalExchange, broker: CcxtBroker, published: int) -> int:
    """Until every request is answered and every report has reached the strategy."""
    while broker._is_busy or exchange._reports_published > published:
        if exchange._reports_published > published:
            published = exchange._reports_published
            await exchange.delivered()
        await asyncio.sleep(0)
    return published


def _client_of(exchange: LocalExchange, venue: str, **keys: str) -> Client:
    return new_client(venue, url=exchange.url, config={"timeout_on_exit": 0, **keys})


def _lockstep_broker(client: Client, names: dict[int, str]) -> CcxtBroker:
    registry = SymbolRegistry()
    for symbol_id, name in names.items():
        registry.add_symbol(client.id, name, symbol_id=symbol_id)
    broker = CcxtBroker(client, registry)
    broker._timing = _NO_CHORES
    broker._gateway.rest.limiter = RateLimiter(Budget(10**9, 1))
    return broker


def _send_in_order(client: Any) -> None:
    """On separate connections, one request could overtake another."""
    fetch, turn = client.fetch, asyncio.Lock()

    async def fetch_in_turn(*args: Any) -> Any:
        async with turn:
            return await fetch(*args)

    client.fetch = fetch_in_turn


def _in_milliseconds(tape: Tape) -> Tape:
    events, funding = np.array(tape.events), np.array(tape.funding)
    for rows in (events, funding):
        rows["ts_ns"] -= rows["ts_ns"] % MS_NS
    return Tape.from_events(events, tape.symbols, funding, tape.prints)


def _floored(fills: list[Report]) -> list[Report]:
    """With a book, an order fills as it arrives, which need not be on a whole millisecond."""
    return [fill._replace(ts_ns=fill.ts_ns - fill.ts_ns % MS_NS) for fill in fills]
