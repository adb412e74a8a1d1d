"""Calls that can wait, and the dead-man's switch, leave the venue's limits some slack."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from tapewise.service.adapters import binance, bybit
from tapewise.service.adapters.base.limiter import Call, limiter_for
from tapewise.service.execution.live.dead_mans_switch import DeadMansSwitch
from tapewise.service.execution.live.timing import Timing

from support.exchange import until
from support.markets import SECOND


@pytest.mark.parametrize(("call", "free_after_s"), [(Call.ORDER, 1), (Call.CLOSE, 1.2), (Call.CANCEL, 1.2)])
def test_only_a_strategys_order_takes_a_slot_the_moment_that_it_is_free(monkeypatch, call, free_after_s):
    limiter, began_ns = limiter_for(bybit.ADAPTER.capabilities, 20), 1_000 * SECOND
    monkeypatch.setattr(time, "monotonic_ns", lambda: began_ns)
    assert sum(limiter.try_take(call) for _ in range(20)) == 10
    for early_ns, has_room in ((1, False), (0, True)):
        now_ns = began_ns + round(free_after_s * SECOND) - early_ns
        monkeypatch.setattr(time, "monotonic_ns", lambda now_ns=now_ns: now_ns)
        assert limiter.has_room(call) == has_room


@pytest.mark.parametrize(("resting", "countdown_s"), [(1, 120), (30, 120), (31, 240), (200, 840)])
async def test_the_switch_is_armed_where_orders_rest_for_a_quarter_of_the_budget(resting, countdown_s):
    markets, armed = [f"COIN{number}" for number in range(200)], {}

    async def cancel_all_after(market, seconds):
        armed[market] = seconds

    gateway = SimpleNamespace(capabilities=binance.ADAPTER.capabilities, cancel_all_after=cancel_all_after)
    working = {name: SimpleNamespace(market=name, can_rest=True, is_stop=False) for name in markets[:resting]}
    ledger = SimpleNamespace(
        working=working, account=SimpleNamespace(first_order_id=1), symbol_ids=dict.fromkeys(markets, 1)
    )
    switch = DeadMansSwitch(
        gateway, ledger, {name: set() for name in markets}, Timing(), lambda _: True, lambda _: False
    )
    keeping = asyncio.create_task(switch.keep())
    await until(lambda: armed)
    keeping.cancel()
    assert armed == dict.fromkeys(working, countdown_s)
