"""What a policy costs, beside Stable-Baselines3, on one core: python benchmarks/policy.py"""

import asyncio
import os
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any
from warnings import catch_warnings

import numpy as np
from envs import EQUITY, peer_env
from race import Bound, Result, in_turns, seconds, shown

# isort: split
import torch  # only after lrvx, which `envs` brings
from stable_baselines3 import PPO

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, make_bundle
from tapewise.service.assembly.modes import plan_run
from tapewise.service.config import RunConfig
from tapewise.service.daemon import listen
from tapewise.service.execution.live.broker import LiveBroker
from tapewise.service.node import Node
from tapewise.service.system.clock import steady_ns
from tapewise.service.system.logs import configure_logs
from tapewise.training.envs.rebuilding import env_for_bundle
from tapewise.training.evaluation.rollout import roll_out
from tapewise.venue.events import Events
from tapewise.venue.messages import Reason, Request

OPTIONS = {"max_position": 0.05, "tick_size": 0.1}
LIMITS = {"max_position": 1, "max_daily_loss": 1_000, "max_drawdown_pct": 50, "max_data_age_seconds": 600}
TRADES, PEER_STEPS, ROUNDS = 200_000, 2_000, 7


def restless_model(tape: tw.Tape, **options: Any) -> tuple[PPO, tw.Bundle, Any]:
    """Also an observation for it."""
    stack = tw.VenueStack.binance_um_futures(1, EQUITY)
    env = FloxTradingEnv.from_venue_stack(stack, tape=tape, window_size=32, **OPTIONS, **options)
    model = PPO("MlpPolicy", env, seed=0)
    with torch.no_grad():
        model.policy.action_net.weight *= 100  # an untrained policy would hardly ever change its mind
    return model, make_bundle(model, env), env.reset()[0]


def on_paper(bundle: tw.Bundle, stamps: list[int]) -> Callable[[Events], list[int]]:
    """From the call of Runner.on_trade until the paper broker has the order, its matching included."""

    class Timed(tw.PaperBroker):
        def on_signal(self, signal: tw.Signal) -> None:
            stamps.append(time.perf_counter_ns())
            super().on_signal(signal)

    registry = tw.SymbolRegistry()
    registry.add_symbol("benchmark", "BTCUSDT", tick_size=0.1)
    runner = tw.Runner(registry, Timed(registry, bundle.stack()))
    runner.add_strategy(bundle.policy())
    runner.start()

    def measure(trades: Events) -> list[int]:
        rows, taken = trades[["ts_ns", "price", "qty", "side"]].tolist(), []
        for ts_ns, price, qty, is_buy in [(t, p / 1e8, q / 1e8, side == 0) for t, p, q, side in rows]:
            stamps.clear()
            began = time.perf_counter_ns()
            runner.on_trade(1, price, qty, is_buy, ts_ns)
            taken += [stamp - began for stamp in stamps[:1]]
        return taken

    return measure


@asynccontextmanager
async def live(
    tape: tw.Tape, bundle: tw.Bundle, stamps: list[int]
) -> AsyncIterator[Callable[[Events], list[int]]]:
    """From the engine's taking up a trade until the live broker has the order, in a node with metrics on.

    The broker then refuses it, or the exchange's rate limits would set the pace.
    """

    class Timed(LiveBroker):
        def submit(self, request: Request) -> None:
            stamps.append(time.perf_counter_ns())
            self.refuse(request, Reason.PAUSED)

    def measure(trades: Events) -> list[int]:
        taken = []
        for row in np.split(trades, len(trades)):
            stamps.clear()
            made_ns, began = steady_ns(), time.perf_counter_ns()
            node.engine.dispatch(row, made_ns)
            taken += [stamp - began for stamp in stamps[:1]]
        return taken

    os.environ.update(TAPEWISE_API_KEY="benchmark", TAPEWISE_API_SECRET="benchmark")
    configure_logs("critical", "text")
    async with AsyncExitStack() as resources:
        exchange = await resources.enter_async_context(tw.LocalExchange(tape))
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        bundle.save(folder / "bundle")
        place = {"name": "binanceusdm", "url": exchange.url}
        config = RunConfig(policy=folder / "bundle", exchange=place, state=folder, limits=LIMITS, port=0)
        with catch_warnings(action="ignore"):  # of the lot size, which the bundle takes from the venue
            run = plan_run(config, is_live=True)
            run.broker.__class__ = Timed
            node = Node(run, resources)
            await listen(node, resources, None)
            resources.callback(asyncio.create_task(node.run()).cancel)
            while node.started_at is None:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        if formulas := node.engine.hosts[0].formulas:  # they would wait for a feed that stands still
            formulas.adopt(formulas.replayed(tape.funding, []))
        yield measure


async def trade_to_signal(
    tape: tw.Tape, model: PPO, bundle: tw.Bundle, observation: Any
) -> list[Result | Bound]:
    stamps: list[int] = []
    measure_paper, paper_ns, live_ns, theirs = on_paper(bundle, stamps), [], [], []
    async with live(tape, bundle, stamps) as measure_live:
        for trades in np.split(tape.trades, TRADES // 1_000):  # in turns, so that a change in load hits all
            paper_ns += measure_paper(trades)
            live_ns += measure_live(trades)
            for _ in range(100):
                began = time.perf_counter_ns()
                model.predict(observation, deterministic=True)
                theirs.append(time.perf_counter_ns() - began)
    median, p99, p999 = np.percentile(paper_ns, [50, 99, 99.9]) / 1e3
    print(f"Trade to signal: {len(paper_ns):,} signals; p99 {p99:.0f} µs, p99.9 {p999:.0f} µs")
    return [
        Result("Trade in to signal out", median, np.median(theirs) / 1e3, "µs", "SB3 predict", 20),
        Bound("The same, live and with metrics on", np.median(live_ns) / 1e3 / median, "times", 1.5),
    ]


def evaluation(tape: tw.Tape, model: PPO, bundle: tw.Bundle) -> Result:
    peer = peer_env(tape)

    def our_rate() -> float:
        steps = []
        took = seconds(lambda: steps.append(roll_out(env_for_bundle(bundle, tape, bundle.stack()), bundle)))
        return len(steps[0]) / took

    def peer_steps() -> None:
        observation, _ = peer.reset()
        for _ in range(PEER_STEPS):
            model.predict(np.asarray(observation, np.float32), deterministic=True)
            observation = peer.step([0.0, 0.0, 0.0])[0]  # holding is its quickest

    ours, theirs = in_turns(ROUNDS, our_rate, lambda: PEER_STEPS / seconds(peer_steps))
    return Result("Evaluating a bundle", ours, theirs, "steps/s", "lrvx with predict", 50)


def results() -> Iterator[Result | Bound]:
    torch.set_num_threads(1)
    tape = tw.synthesize(trades=TRADES, seed=0)
    model, bundle, observation = restless_model(tape)
    yield from asyncio.run(trade_to_signal(tape, model, bundle, observation))
    yield evaluation(tape, model, bundle)


if __name__ == "__main__":
    shown(results())
