"""The process that gets killed: a real live run, with a policy that does a little of everything."""

import itertools
import os
import random
import signal
import sys
from dataclasses import dataclass, replace

import numpy as np

from tapewise.rl_env import ActionDecoder, ObservationBuilder, make_rl_policy
from tapewise.service.adapters.base.rest import OutcomeUnknown
from tapewise.service.adapters.binance.gateway import BinanceGateway
from tapewise.service.adapters.okx import gateway as okx
from tapewise.service.adapters.registry import adapter_for
from tapewise.service.assembly.modes import plan_run
from tapewise.service.config import RunConfig
from tapewise.service.daemon import run_daemon
from tapewise.service.execution.live.timing import Timing
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Execution, OrderRecord

from support.exchange import KEY, PASSWORD, SECRET, SPOT

# The policy would go to 0.03 BTC and 0.6 ETH, so the limits are what holds it back.
LIMITS = {
    "max_position": {"BTC": 0.02, "ETH": 0.4},
    "max_order_notional": 1_800,
    "max_orders_per_minute": 60,
    "max_daily_loss": 5_000,
    "max_data_age_seconds": 2,
}
STOP_LOSS_PCT = 0.02  # so close that many stops fire
_POLICY_POSITIONS = {1: 0.03, 2: 0.6}
# The local exchange hides an order for a second, and a request may arrive at the end of its window.
TIMING = Timing(reconcile_s=0.5, retry_s=0.1, lag_s=1.2, upkeep_s=1, max_backoff_s=0.3, stop_s=120)
RECEIVE_WINDOW_MS, TIMEOUT_MS = 1_000, 1_500
KILL_POINTS = ("after intent", "before reply", "before fill commit", "after fill commit")


def limits_on(venue, has_stops):
    quote = "/USDT" if venue == SPOT else "/USDT:USDT"
    positions = {coin + quote: most for coin, most in LIMITS["max_position"].items()}
    return LIMITS | {"max_position": positions} | ({"stop_loss_pct": STOP_LOSS_PCT} if has_stops else {})


@dataclass(frozen=True)
class Life:
    seed: int
    venue: str
    url: str
    folder: str
    rules: dict
    limits: dict
    kill_point: str | None = None
    kill_at: int = 1
    resends_blindly: bool = False
    dead_man_s: float = TIMING.dead_man_s


class Scrambler:
    def __init__(self, seed):
        self.chance = random.Random(seed)

    def predict(self, observation, deterministic=True):
        def action():
            if self.chance.random() < 0.5:
                return np.nan, 0, 0
            offset = self.chance.choice([0, 0, 2, -1, -2, -5])
            return self.chance.choice([-1, -0.5, 0, 0.5, 1]), offset, self.chance.randrange(3)

        return np.array([*action(), *action()]), None


def scrambler(symbols, seed, rules):
    shapes = {
        i: {
            "max_position": _POLICY_POSITIONS[i],
            "tick_size": rules[i]["tick_size"],
            "max_price_offset_ticks": 5,
        }
        for i in symbols
    }
    builders = {i: ObservationBuilder(n_open_slots=2, **shapes[i]) for i in symbols}
    decoders = {i: ActionDecoder(**shapes[i] | rules[i]) for i in symbols}
    return make_rl_policy(
        Scrambler(seed), symbols, observation_builder=builders, action_decoder=decoders, decide_every=5
    )


def live(life):
    with open(os.path.join(life.folder, "log"), "a") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    os.environ.update(TAPEWISE_API_KEY=KEY, TAPEWISE_API_SECRET=SECRET, TAPEWISE_API_PASSWORD=PASSWORD)
    config = RunConfig(
        exchange={"name": life.venue, "url": life.url, "symbols": list(life.limits["max_position"])},
        strategy=f"{__name__}:scrambler",
        params={"seed": life.seed, "rules": life.rules},
        state=os.path.join(life.folder, "state"),
        limits=life.limits,
    )
    run = plan_run(config, is_live=True)
    run.broker.timing = replace(TIMING, dead_man_s=life.dead_man_s)
    for client in (run.source.feed.client, run.broker.gateway.exchange):
        hasten(client)
    _arm_kill(life)
    if life.resends_blindly:
        _plant_blind_resend()
    run_daemon(run)


def hasten(client):
    client.options["recvWindow"], client.timeout, client.timeout_on_exit = RECEIVE_WINDOW_MS, TIMEOUT_MS, 0
    client.verify = False  # there is no TLS on loopback, and loading certificates is slow
    okx._STOP_WINDOW_S = TIMEOUT_MS / 1_000  # no request is later than that here


def _arm_kill(life):
    passes, save = itertools.count(1), Journal.save

    def reach(point):
        if point == life.kill_point and next(passes) == life.kill_at:
            print(f"killed {point}", file=sys.stderr, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

    def deadly_save(journal, *rows):
        first = rows[0] if rows else None
        is_fill = isinstance(first, Execution) and first.qty
        reach("before fill commit" if is_fill else "")
        was_saved = save(journal, *rows)
        reach("after fill commit" if is_fill else "")
        reach("after intent" if isinstance(first, OrderRecord) and first.state == "sending" else "")
        return was_saved

    def deadly(place):
        async def place_then_die(gateway, *orders):
            try:
                return await place(gateway, *orders)
            finally:
                reach("before reply")

        return place_then_die

    Journal.save = deadly_save
    gateway = adapter_for(life.venue).gateway
    gateway.place, gateway.replace = deadly(gateway.place), deadly(gateway.replace)


def _plant_blind_resend():
    place = BinanceGateway.place

    async def place_again_if_unanswered(gateway, order):
        try:
            return await place(gateway, order)
        except OutcomeUnknown:
            return await place(gateway, order)

    BinanceGateway.place = place_again_if_unanswered
