"""Strategies for a rehearsal's daemon, which files in its folder steer. No test may import this."""

import math
import pathlib
import time

import tapewise as tw
from tapewise.rl_env import ActionDecoder, ObservationBuilder, make_rl_policy
from tapewise.service.persistence import checkpoints


def asked(name):
    return pathlib.Path(name).exists()


class Holder(tw.Strategy):
    def on_trade(self, ctx, trade):
        target = float(pathlib.Path("target").read_text() or 0)
        mine = self.open_orders(trade.symbol)
        if ctx.position < target - 1e-9 and not any(not order.price for order in mine):
            self.emit_market_buy(trade.symbol, min(target - ctx.position, 1))
        elif asked("bid") and not mine:
            self.emit_limit_buy(trade.symbol, 90.1, 1)
        elif asked("requote") and mine:
            self.emit_cancel(mine[0].order_id)
        while asked("hang"):
            time.sleep(0.05)

    def get_state(self):
        return {}


class Stamper(tw.Strategy):
    """It bids on every trade. Of each bid that the venue accepts, it notes how old that trade was."""

    def on_start(self):
        self.ages, self.least_lag = {}, math.inf

    def on_trade(self, ctx, trade):
        lag = time.monotonic() - trade.timestamp_ns / 1e9
        self.least_lag = min(self.least_lag, lag)
        self.ages[self.emit_limit_buy(1, 90, 0.1)] = lag - self.least_lag

    def on_order_update(self, ctx, event):
        if event.status == "accepted":
            with open("ages", "a") as file:
                print(self.ages[event.order_id], file=file)
            self.emit_cancel(event.order_id)


class Model:
    def predict(self, observation, deterministic=True):
        return [math.nan] * 3 if asked("nan") else [1, -50, 0], None


def policy(symbols):
    builder = ObservationBuilder(window_size=2, max_position=1, tick_size=0.1, max_price_offset_ticks=50)
    decoder = ActionDecoder(max_position=1, tick_size=0.1, max_price_offset_ticks=50)
    return make_rl_policy(Model(), symbols[0], observation_builder=builder, action_decoder=decoder)


if asked("rare_checkpoints"):  # as on a busy machine, none comes soon after a fill
    checkpoints._AFTER_ORDERS_S = checkpoints._WHEN_QUIET_S = math.inf

# While that file is there, this machine's clock is a day ahead.
real_ns = time.time_ns
time.time_ns = lambda: real_ns() + 86_400 * 10**9 * asked("tomorrow")
time.time = lambda: time.time_ns() / 1e9
